use crate::{support::Scratch, with_dataset};

const FLAGS: &str =
    "--column word --document-column story --position-column zone --time-column ms --frequencies text.txt";

/// The model `o/runs/m`, and three stories whose times follow its surprisals. Each row is a story, a zone, a word and a time.
fn with_stories() -> (Scratch, Vec<(usize, usize, String, f64)>) {
    let scratch = with_dataset();
    scratch.run("trainer train tpt --data d --preset modern --width 64 --steps 10 --out o/runs/m").ok();
    let sentences = scratch.run("pipeline convert s/sample-dev.conllu --structure none").ok().out;
    let sentence = |line: &str| line[..1].to_uppercase() + &line[1..].replace(" .", ".") + "\n";
    scratch.write("text.txt", String::from_iter(sentences.lines().take(30).map(sentence)));
    let (scored, mut rows) = (scratch.run("trainer surprisal o/runs/m text.txt").ok().out, Vec::<(_, _, _, _)>::new());
    for (at, line) in scored.lines().skip(1).enumerate() {
        let cells = Vec::from_iter(line.split('\t'));
        let story = (cells[0].parse::<usize>().unwrap() - 1) / 10;
        let time = 300.0 + 20.0 * cells[3].parse::<f64>().unwrap() + ((at * at) as f64).sin();
        rows.push((story, 1 + rows.iter().filter(|row| row.0 == story).count(), cells[2].to_owned(), time));
    }
    (scratch, rows)
}

#[test]
fn a_models_own_surprisals_predict_the_times_however_the_table_is_laid_out() {
    let (scratch, rows) = with_stories();
    scratch.run("trainer train tpt --data d --steps 1 --out o/runs/other").ok();
    let means = rows.iter().map(|(story, zone, word, time)| format!("{story}\t{zone}\t{word}\t{time}\n"));
    scratch.write("means.tsv", "story\tzone\tword\tms\n".to_owned() + &String::from_iter(means));
    let readers = rows.iter().rev().flat_map(|(story, zone, word, time)| {
        [(time - 7.0).to_string(), "NA".to_owned(), (time + 7.0).to_string()]
            .map(|time| format!("{story};{zone};{word};{}\r\n", time.replace('.', ",")))
    });
    scratch.write("readers.csv", "\u{feff}story;zone;word;ms\r\n".to_owned() + &String::from_iter(readers));
    let [of_means, of_readers] = ["means.tsv", "readers.csv"].map(|table| {
        let done =
            scratch.run(&format!("trainer reading-times {table} o/runs/m o/runs/other --outputs o {FLAGS}")).ok();
        assert!(
            done.out.starts_with("model\tgain\tlow\thigh\twords\no/runs/m\t") && done.err.contains("30 sentences"),
            "{done:?}"
        );
        let numbers = |line: &str| Vec::from_iter(line.split('\t').skip(1).map(|cell| cell.parse::<f64>().unwrap()));
        Vec::from_iter(done.out.lines().skip(1).map(numbers))
    });
    let ([gain, low, high, words], other) = (of_means[0][..].try_into().unwrap(), &of_means[1]);
    // Each sentence loses its first and last words, and each story its second too.
    assert!(low < gain && gain < high && low > other[2] + 1.0 && words == (rows.len() - 63) as f64, "{of_means:?}");
    assert!((of_readers[0][0] - gain).abs() < 1e-3 && of_readers[0][3] == words, "{of_readers:?}");
    let page = scratch.read(&scratch.run("pipeline report o").ok().out);
    assert!(page.contains("Reading times: ms of means.tsv") && page.contains(&format!("<td>{gain:.3}")[..8]), "{page}");

    for (rows, message) in [
        ("1\t1\tA\t3OO\n", "bad.tsv:2: the column ms has \"3OO\""),
        ("1\t1\tThe\t300\n1\t2\tbig dog\t300\n", "bad.tsv:3: the column word has 2 words"),
        ("1\t1\tThe\t300\n1\t2\tdog\t1,234\n", "bad.tsv:3: the column ms has \"1,234\", which looks like thousands"),
        ("1\t1\tThe\t300.5\n1\t2\tdog\t301,5\n", "the decimal mark of the others"),
        ("1\t1\tThe\t300\n2\t1\tdog\t300\n", "Give more texts"),
    ] {
        scratch.write("bad.tsv", format!("story\tzone\tword\tms\n{rows}"));
        scratch.run(&format!("trainer reading-times bad.tsv o/runs/m {FLAGS}")).fails_with(message);
    }
    let of_a_column = FLAGS.replace("--frequencies text.txt", "--frequency-column ms");
    scratch.run(&format!("trainer reading-times means.tsv o/runs/m {of_a_column}")).fails_with("no rate or logarithm");
    scratch.write("text.txt", "the\t90\ndog\t12\n");
    scratch.run(&format!("trainer reading-times means.tsv o/runs/m {FLAGS}")).fails_with("a list of counts");
}
