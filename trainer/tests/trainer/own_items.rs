//! A researcher's own suites and pairs, from a spreadsheet to the report and the exports.

use std::fs;

use crate::{column, evaluation, make::make, numbers, records, support::Scratch, with_dataset};

const PREDICTION: &str = "(main;%ambiguous%)>(main;%comma%)";
const REGIONS: &str = "start,verb,noun,main,end";

/// With the docs' examples, and the runs `a` and `b`.
fn with_items() -> Scratch {
    let scratch = with_dataset();
    for (name, ending) in [("wide.csv", "-wide.csv"), ("long.csv", "-long.csv"), ("items.json", ".json")] {
        scratch.write(
            name,
            fs::read(format!("{}/../docs/examples/garden-path{ending}", env!("CARGO_MANIFEST_DIR"))).unwrap(),
        );
    }
    for (name, lambda) in [("a", 0), ("b", 1)] {
        scratch
            .run(&format!(
                "trainer train tpt --data d --steps 2 --lambda {lambda} --width 64 --out outputs/runs/{name}"
            ))
            .ok();
    }
    scratch
}

#[test]
fn json_both_layouts_and_surprisal_give_the_same_scores() {
    let scratch = with_items();
    let ways = [
        ("json", "items.json".to_owned()),
        ("numbered", "items.json --predict (4;%ambiguous%)>(4;%comma%)".to_owned()),
        ("long", format!("long.csv --predict {PREDICTION}")),
        ("wide", format!("wide.csv --predict {PREDICTION} --regions {REGIONS}")),
    ];
    let scores = ways.map(|(out, suite)| {
        evaluation(&scratch, &format!("outputs/runs/a --out {out} --syntaxgym {suite}"));
        let of_regions = ["item", "condition", "region_name", "surprisal"]
            .map(|name| column(&scratch, out, "regions.parquet", name));
        (of_regions, column(&scratch, out, "items.parquet", "correct"))
    });
    assert!(scores.iter().all(|own| *own == scores[0]) && scores[0].1.len() == 6, "{scores:?}");

    let rows =
        records(&scratch.run(&format!("trainer surprisal outputs/runs/a wide.csv --regions {REGIONS}")).ok().out);
    let bits = numbers(rows.iter().map(|row| row["surprisal"].clone()).collect());
    assert!(bits.len() == 60 && bits.iter().zip(numbers(scores[0].0[3].clone())).all(|(a, b)| (a - b).abs() < 1e-3));
    assert_eq!(["item", "verbtype", "region", "text"].map(|name| &*rows[6][name]), ["1", "optional", "verb", "read,"]);
    let right = Vec::from_iter(bits.chunks(10).map(|item| (item[3] > item[8]).to_string()));
    assert_eq!(right, scores[0].1);

    scratch.run("trainer suites long.csv").fails_with("--predict");
    scratch.run(&format!("trainer suites wide.csv --predict {PREDICTION}")).fails_with("--regions");
    scratch.run("trainer surprisal outputs/runs/a wide.csv --regions start,nuon").fails_with("no column nuon");
}

#[test]
fn own_columns_group_the_results_and_an_edit_replaces_the_earlier_version() {
    let scratch = with_items();
    scratch
        .write("mine.csv", "item,Verb type,good,bad\n1,<b>,the dog,dog the\n2,<b>,a cat,cat a\n3,x,the cat,the cat\n");
    let evaluate = |models: &str| {
        let variables = [format!("MODEL={models}"), format!("PREDICT={PREDICTION}"), format!("REGIONS={REGIONS}")];
        let arguments = ["evaluate", "report", "export", "SYNTAXGYM=wide.csv", "PAIRS=mine.csv"];
        make(&scratch, &Vec::from_iter(arguments.into_iter().chain(variables.iter().map(String::as_str)))).ok()
    };
    let first = evaluate("outputs/runs");
    assert!(
        ["== outputs/runs/b", "Suite, wide", "verbtype reflexive", "verb type x"]
            .iter()
            .all(|part| first.out.contains(part)),
        "{first:?}"
    );
    assert!(first.err.contains("Saved in outputs/runs/a/eval/syntaxgym-"), "{first:?}");
    let table = |name: &str| records(&scratch.read(&format!("outputs/export/{name}.csv")));
    assert_eq!(["runs", "items", "regions", "pairs"].map(|name| table(name).len()), [2, 12, 120, 6]);
    assert_eq!(
        ["run", "item", "verb_type", "correct"].map(|name| table("pairs")[2][name].clone()),
        ["a", "3", "x", "FALSE"]
    );

    // The plot's CSV has the mean of the three reflexive items, and Student's interval with t(2) = 4.303.
    let exports = scratch.contents("outputs/report/exports");
    let (_, plotted) =
        exports.iter().find(|(name, _)| name.starts_with("suite-wide-regions") && name.ends_with(".csv")).unwrap();
    let is_wanted = |row: &&std::collections::BTreeMap<String, String>| {
        (&*row["condition"], &*row["region_name"]) == ("comma", "main")
    };
    let (plotted, regions) = (records(str::from_utf8(plotted).unwrap()), table("regions"));
    let point = plotted
        .iter()
        .filter(is_wanted)
        .find(|row| row["level"] == "reflexive" && row["model"].ends_with("baseline"))
        .unwrap();
    let own = regions.iter().filter(is_wanted).filter(|row| row["verbtype"] == "reflexive" && row["run"] == "a");
    let bits = numbers(own.map(|row| row["surprisal"].clone()).collect());
    let mean = bits.iter().sum::<f64>() / 3.0;
    let half = 4.303 * (bits.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / 6.0).sqrt();
    let [found, high] = ["mean", "high"].map(|name| point[name].parse::<f64>().unwrap());
    assert!((found - mean).abs() < 1e-9 && (high - mean - half).abs() < 0.01 * half, "{point:?}");

    let original = scratch.read("wide.csv");
    let shown = || scratch.read("outputs/report/index.html");
    assert!(shown().contains("Suite, wide: By verbtype") && !shown().contains("<b>"));
    scratch.write("wide.csv", original.replace("letter", "note"));
    scratch.write("mine.csv", "good,bad\nthe dog,dog the\n");
    assert!(evaluate("outputs/runs/a").err.contains("b has scores only on an earlier version of “Suite, wide”"));
    assert_eq!((table("regions").len(), &*table("regions")[2]["content"], table("pairs").len()), (60, "the note", 1));
    assert_eq!(["<h3>Suite, wide", "<summary>Pairs, mine"].map(|title| shown().matches(title).count()), [1, 1]);
    // An edit that is undone needs no scoring, and still counts.
    scratch.write("wide.csv", original);
    evaluate("outputs/runs/a outputs/runs/b");
    assert_eq!((table("regions").len(), &*table("regions")[2]["content"]), (120, "the letter"));
}
