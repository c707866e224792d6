//! A suite from a spreadsheet: a row for each region, or a row for each sentence with a column for each region.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use espalier_syntax::splitting::NormalForm;

use super::{
    delimited::Delimited,
    own_columns::{self, OwnColumns},
    suite::{Condition, ITEM_NAME, Item, Region, Suite},
};

/// One region of one sentence.
struct Cell<'a> {
    row: usize,
    item: &'a str,
    condition: &'a str,
    region: &'a str,
    text: &'a str,
    own: OwnColumns,
}

struct Columns {
    item: usize,
    condition: usize,
    /// Its number, or where there is none its name.
    region: usize,
    region_name: Option<usize>,
    text: usize,
}

impl Columns {
    /// Each has its name here, or that of SyntaxGym's JSON.
    fn of(table: &Delimited, header: &str) -> Result<Self> {
        let all = |names: &[&str]| -> Result<Vec<usize>> {
            names.iter().filter(|name| table.find(name).is_some()).map(|name| table.column(name)).collect()
        };
        let first = |names: &[&str], advice: &str| {
            let lacking = || format!("{} has no column {}, only: {header}. {advice}", table.name, names[0]);
            all(names)?.first().copied().with_context(lacking)
        };
        let of_regions = "With a column for each region, name those in their order with --regions A,B,C.";
        let item = first(&["item", "item_number"], "Add one that says which rows are versions of one item.")?;
        let condition = first(&["condition", "condition_name"], "Add one that names each version of an item.")?;
        first(&["region", "region_number", "region_name"], of_regions)?;
        let regions = all(&["region_number", "region", "region_name"])?;
        let text = first(&["text", "content"], of_regions)?;
        Ok(Self { item, condition, region: regions[0], region_name: regions.get(1).copied(), text })
    }
}

fn cells<'a>(table: &'a Delimited, columns: &Columns) -> Result<Vec<Cell<'a>>> {
    let &Columns { item, condition, region, region_name, text } = columns;
    let own =
        own_columns::reader(table, &Vec::from_iter([item, condition, region, text].into_iter().chain(region_name)));
    let cell = |(row, cells): (usize, &'a Vec<String>)| {
        if let Some(&empty) = [item, condition, region].iter().find(|&&column| cells[column].trim().is_empty()) {
            bail!(
                "{}: the {} is empty. Fill it in on every row, with no merged cells.",
                table.place(row),
                table.header[empty]
            );
        }
        let [item, condition, region, text] = [item, condition, region, text].map(|column| cells[column].trim());
        Ok(Cell { row, item, condition, region, text, own: own(cells) })
    };
    table.filled_rows().map(cell).collect()
}

/// Keeps the order in which keys first appear.
fn grouped<'c, 'a>(
    cells: impl IntoIterator<Item = &'c Cell<'a>>,
    key: fn(&Cell<'a>) -> &'a str,
) -> Vec<Vec<&'c Cell<'a>>> {
    let (mut places, mut groups) = (BTreeMap::new(), Vec::<Vec<_>>::new());
    for cell in cells {
        let place = *places.entry(key(cell)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(cell);
    }
    groups
}

/// The labels' own numbers, if all are different whole ones. Spreadsheets and pandas may write 2 as 2.0.
fn own_numbers<'a>(labels: impl Iterator<Item = &'a str>) -> Option<BTreeMap<&'a str, usize>> {
    let numbered = labels.map(|label| Some((label, label.strip_suffix(".0").unwrap_or(label).parse().ok()?)));
    let numbers: BTreeMap<_, usize> = numbered.collect::<Option<_>>()?;
    Some(numbers).filter(|numbers| BTreeSet::from_iter(numbers.values()).len() == numbers.len())
}

/// Named regions are numbered in the one order that every sentence's rows keep. Any sentence may lack some.
fn numbered_by_rows<'a>(table: &Delimited, sentences: &[Vec<&Cell<'a>>]) -> Result<BTreeMap<&'a str, usize>> {
    let steps = Vec::from_iter(sentences.iter().flat_map(|cells| cells.array_windows()));
    let mut left = Vec::from_iter(grouped(sentences.concat(), |cell| cell.region).iter().map(|alike| alike[0].region));
    let mut numbers = BTreeMap::new();
    while !left.is_empty() {
        let waits = |region: &str| steps.iter().rfind(|[a, b]| b.region == region && !numbers.contains_key(a.region));
        let Some(next) = left.iter().position(|region| waits(region).is_none()) else {
            let [earlier, later] = waits(left[0]).context("the regions have no order")?;
            bail!(
                "{}: the region {} follows {} here, and other sentences have another order. Give each row its place in a column region_number.",
                table.place(later.row),
                later.region,
                earlier.region
            );
        };
        numbers.insert(left.remove(next), numbers.len() + 1);
    }
    Ok(numbers)
}

fn ensure_each_region_once(table: &Delimited, sentence: &[&Cell]) -> Result<()> {
    match grouped(sentence.iter().copied(), |cell| cell.region).iter().find(|alike| alike.len() > 1).map(Vec::as_slice)
    {
        Some([first, second, ..]) => bail!(
            "{}: item {} has the region {} of the condition {} already, at {}. Give each version of an item a condition of its own.",
            table.place(second.row),
            first.item,
            first.region,
            first.condition,
            table.place(first.row)
        ),
        _ => Ok(()),
    }
}

/// A misspelt region would leave the right one empty, at 0 bits.
fn ensure_usual_regions(table: &Delimited, sentences: &[Vec<&Cell>]) -> Result<()> {
    let (mut in_condition, mut having) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for sentence in sentences {
        *in_condition.entry(sentence[0].condition).or_default() += 1;
        sentence.iter().for_each(|cell| *having.entry((cell.condition, cell.region)).or_default() += 1);
    }
    having.retain(|(condition, _), count| 2 * *count >= in_condition[condition]);
    for sentence in sentences {
        let Cell { row, item, condition, .. } = sentence[0];
        let own = Vec::from_iter(sentence.iter().map(|cell| cell.region));
        if let Some((_, region)) = having.keys().find(|(of, region)| of == condition && !own.contains(region)) {
            bail!(
                "{}: item {item} has no region {region} in the condition {condition}, as other items do, only: {}. Correct the name, or add a row, which may have no text.",
                table.place(*row),
                own.join(", ")
            );
        }
    }
    Ok(())
}

/// For each item in which the column varies, the first row that differs.
fn rows_that_differ(items: &[Vec<&Cell>], column: &String) -> Vec<usize> {
    let differing =
        items.iter().filter_map(|item| item.iter().find(|cell| cell.own.get(column) != item[0].own.get(column)));
    differing.map(|cell| cell.row).collect()
}

/// `regions` are the columns of a table that has a row for each sentence.
pub fn read(name: String, table: Delimited, regions: &[String]) -> Result<Suite> {
    let header = table.header.join(", ");
    let mut table = if regions.is_empty() { table } else { table.by_region(regions)? };
    table.header.iter_mut().for_each(|heading| *heading = heading.to_lowercase());
    let columns = Columns::of(&table, &header)?;
    let cells = cells(&table, &columns)?;
    let items = grouped(&cells, |cell| cell.item);
    let sentences_of = |item: &Vec<_>| grouped(item.iter().copied(), |cell| cell.condition);
    let sentences = Vec::from_iter(items.iter().flat_map(sentences_of));
    sentences.iter().try_for_each(|sentence| ensure_each_region_once(&table, sentence))?;
    ensure_usual_regions(&table, &sentences)?;

    let given_numbers = own_numbers(cells.iter().map(|cell| cell.region));
    ensure!(
        given_numbers.is_some() || table.header[columns.region] != "region_number",
        "{}: the column region_number has other things than whole numbers. Correct it, or name it region.",
        table.name
    );
    let name_column = columns.region_name.or(given_numbers.is_none().then_some(columns.region));
    let numbers = given_numbers.map_or_else(|| numbered_by_rows(&table, &sentences), Ok)?;
    let name_of = |cell: &Cell| name_column.map(|at| table.rows[cell.row][at].trim()).filter(|name| !name.is_empty());
    let mut names = BTreeMap::<usize, BTreeSet<&str>>::new();
    cells.iter().for_each(|cell| names.entry(numbers[cell.region]).or_default().extend(name_of(cell)));

    let (mut of_items, mut doubts) = (Vec::new(), Vec::new());
    for column in BTreeSet::from_iter(cells.iter().flat_map(|cell| cell.own.keys())) {
        let rows = rows_that_differ(&items, column);
        if rows.is_empty() {
            of_items.push(column);
        } else if 2 * rows.len() < items.len() {
            // A column that varies within a few items alone is mostly mistyped there.
            let place = table.place(rows[0]);
            doubts
                .push(format!("{place}: {column} differs from the item's first row, so it does not group the items."));
        }
    }
    let part = |cell: &Cell, is_items: bool| {
        OwnColumns::from_iter(cell.own.clone().into_iter().filter(|(name, _)| of_items.contains(&name) == is_items))
    };
    // A region that a sentence has no row for is empty there, as a blank cell of the other layout is.
    let condition = |sentence: Vec<&Cell>| {
        let region = |&region_number: &usize| {
            let cell = sentence.iter().find(|cell| numbers[cell.region] == region_number);
            let (content, own) = cell.map(|cell| (cell.text.to_owned(), part(cell, false))).unwrap_or_default();
            let name = cell.filter(|_| names[&region_number].len() > 1).and_then(|cell| name_of(cell));
            Region { region_number, content, name: name.map(str::to_owned), own }
        };
        Condition {
            condition_name: NormalForm::Nfc.of(sentence[0].condition),
            regions: names.keys().map(region).collect(),
        }
    };
    let item_numbers = own_numbers(items.iter().map(|item| item[0].item));
    let item = |(place, cells): (usize, &Vec<&Cell>)| {
        let (mut own, number) = (part(cells[0], true), item_numbers.as_ref().map(|numbers| numbers[cells[0].item]));
        own.extend(number.is_none().then(|| (ITEM_NAME.to_owned(), cells[0].item.to_owned())));
        let conditions = grouped(cells.iter().copied(), |cell| cell.condition).into_iter().map(condition).collect();
        Item { item_number: number.unwrap_or(place), conditions, own }
    };
    // Conditions may have different things in one place.
    let joined =
        |(number, own): (&usize, &BTreeSet<&str>)| (number.to_string(), Vec::from_iter(own.iter().copied()).join("/"));
    Ok(Suite::of_a_table(name, (1..).zip(&items).map(item).collect(), names.iter().map(joined).collect(), doubts))
}

#[cfg(test)]
mod tests {
    use espalier_syntax::treebank::text::Text;

    use super::*;

    fn suite(text: &str, regions: &[&str]) -> Result<Suite> {
        let text =
            Text { name: "t".into(), extension: "csv".into(), lines: text.split('|').map(str::to_owned).collect() };
        let regions = Vec::from_iter(regions.iter().map(ToString::to_string));
        let mut suite = read("t".to_owned(), Delimited::parse(&text, None)?, &regions)?;
        suite.check(&["(verb;%a%) > (verb;%b%)".to_owned()]).map(|()| suite)
    }

    #[test]
    fn every_way_to_type_a_suite_gives_the_same_one() {
        let wide =
            suite("item,condition,kind,noun,that,verb|1,a,x,Dogs,,run|1,b,x,Dogs,that,run", &["noun", "that", "verb"]);
        let expected = serde_json::to_value(wide.unwrap()).unwrap();
        assert_eq!(expected["items"][0]["own"]["kind"], "x");
        for text in [
            "item,condition,kind,region,text|1,a,x,noun,Dogs|1,a,x,verb,run|1,b,x,noun,Dogs|1,b,x,that,that|1,b,x,verb,run",
            ",Item, Condition ,Region,Text,Kind|0,1.0,a,noun, Dogs,x|1,1.0,b,noun,Dogs,x|,,,,,|2,1.0,b,that,that,x|3,1.0,a,verb,run,x|4,1.0,b,verb,run,x",
            "item_number;condition_name;region_number;region_name;content;kind|1;a;3;verb;run;x|1;a;1;noun;Dogs;x|1;b;3;verb;run;x|1;b;2;that;that;x|1;b;1;noun;Dogs;x",
        ] {
            assert_eq!(serde_json::to_value(suite(text, &[]).unwrap()).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_name_finds_its_region_wherever_a_condition_has_it() {
        let text = "item,condition,region_number,region,text|1,a,1,noun,I|1,a,2,verb,am|1,b,1,verb,Am|1,b,2,noun,I";
        let suite = suite(text, &[]).unwrap();
        let holds = |values: [[f64; 2]; 2]| {
            suite.verdicts(&suite.items[0], &values.map(|own| own.map(Some).to_vec())).unwrap()[0]
        };
        assert!(holds([[0.0, 2.0], [1.0, 3.0]]) && !holds([[3.0, 1.0], [2.0, 0.0]]));
    }

    #[test]
    fn a_cell_that_is_unlike_the_others_is_doubted() {
        let text = "Item,Condition,Kind,Noun,Verb|1,a,x,I,go|1,b,x,I,go|2,a,y,I,be|2,b,yy,I,be|3,a,x,I,do|3,b,x,I,";
        let doubts = suite(text, &["noun", "verb"]).unwrap().doubts;
        assert!(doubts.len() == 2 && doubts[0].starts_with("t:5: kind differs"), "{doubts:?}");
        assert!(doubts[1].starts_with("item 3 of t: the region verb is empty in b"), "{doubts:?}");
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_line() {
        for (text, message) in [
            ("item,condition,noun,verb|1,a,Dogs,run", "--regions"),
            ("item,condition,region,text|1,a,verb,run|,b,verb,run", "t:3: the item is empty"),
            ("item,condition,region,text|1,a,verb,run|1,a,verb,ran", "t:3: item 1 has the region verb"),
            (
                "item,condition,region,text|1,a,noun,I|1,a,verb,am|1,b,verb,Am|1,b,noun,I",
                "t:5: the region noun follows verb",
            ),
            (
                "item,condition,region,text|x1,a,verb,run|x1,B,verb,run",
                "item x1, prediction 1: the item has no condition b",
            ),
            ("item,condition,region,text|1,a,Verb,run|1,b,Verb,run", "The regions are: Verb"),
            (
                "item,condition,region,text|1,a,verb,run|1,b,verb,run|2,a,verb,go|2,b,verb,go|3,a,verb,be|3,b,vreb,be",
                "t:7: item 3 has no region verb in the condition b, as other items do, only: vreb",
            ),
        ] {
            let error = format!("{:#}", suite(text, &[]).err().unwrap());
            assert!(error.contains(message), "{error}");
        }
    }
}
