//! A table as floats that fit a page, with its notes below.

use super::{Cell, Table};

const ROWS_IN_A_FLOAT: usize = 18;

fn escaped(text: &str) -> String {
    let mut latex = String::new();
    for (at, character) in text.char_indices() {
        let is_minus = text[..at].chars().next_back().is_none_or(|before| " [".contains(before))
            && text[at + character.len_utf8()..].starts_with(|next: char| next.is_ascii_digit());
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => latex.extend(['\\', character]),
            // After a row's end these would be read as its options.
            '[' | ']' | '*' => latex.extend(['{', character, '}']),
            '<' | '>' | '|' => latex.extend(['$', character, '$']),
            '-' if is_minus => latex += "$-$",
            '-' if text[at + 1..].starts_with('-') => latex += "-{}",
            '\\' => latex += r"\textbackslash{}",
            '~' => latex += r"\textasciitilde{}",
            '^' => latex += r"\textasciicircum{}",
            'λ' => latex += r"$\lambda$",
            '±' => latex += r"$\pm$",
            '–' => latex += "--",
            _ => latex.push(if character.is_control() { ' ' } else { character }),
        }
    }
    latex
}

/// A raised number would read as a power.
fn letter(note: usize) -> String {
    format!(r"\textsuperscript{{{}}}", char::from(b'a' + (note % 26) as u8).to_string().repeat(1 + note / 26))
}

fn float<'a>(caption: &str, headings: &[&'a Cell], rows: &[Vec<&'a Cell>]) -> String {
    let mut notes = Vec::<&str>::new();
    let mut mark = |cell: &'a Cell| {
        if cell.note.is_empty() {
            return String::new();
        }
        let number = notes.iter().position(|note| *note == cell.note).unwrap_or(notes.len());
        notes.extend((number == notes.len()).then_some(&*cell.note));
        letter(number)
    };
    let aside = |cell: &Cell| (!cell.aside.is_empty()).then(|| format!(r"{{\scriptsize {}}}", escaped(&cell.aside)));
    let stacked = |cell: &Cell| Vec::from_iter(cell.text.split(' ').map(escaped).chain(aside(cell))).join(r"\\");
    let whole = |cell: &Cell| Vec::from_iter([escaped(&cell.text)].into_iter().chain(aside(cell))).join(" ");
    let head = Vec::from_iter(headings.iter().map(|cell| format!(r"\shortstack{{{}{}}}", stacked(cell), mark(cell))))
        .join(" & ");
    let mut line =
        |row: &Vec<&'a Cell>| Vec::from_iter(row.iter().map(|cell| whole(cell) + &mark(cell))).join(" & ") + " \\\\\n";
    let body: String = rows.iter().map(&mut line).collect();
    let kind = |column: usize| {
        if column == 0 || rows.iter().any(|row| row[column].is_prose()) {
            r">{\raggedright\arraybackslash}X"
        } else {
            "r"
        }
    };
    let kinds: String = (0..headings.len()).map(kind).collect();
    let notes: String =
        (0..).zip(notes).map(|(number, note)| format!("{}~{}.\n", letter(number), escaped(note))).collect();
    format!(
        "\\begin{{table*}}\n\\footnotesize\\setlength{{\\tabcolsep}}{{3pt}}\n\\begin{{tabularx}}{{\\linewidth}}{{{kinds}}}\n\
         \\toprule\n{head} \\\\\n\\midrule\n{body}\\bottomrule\n\\end{{tabularx}}\n\
         {{\\par\\smallskip\\raggedright\\scriptsize\n{notes}\\par}}\n\\caption{{{caption}}}\n\\end{{table*}}\n"
    )
}

impl Table {
    pub fn latex(&self) -> String {
        let mut latex =
            "% Needs \\usepackage{booktabs,tabularx}, and XeLaTeX or LuaLaTeX for names in other scripts.\n".to_owned();
        let mut caption = escaped(&self.title);
        for part in self.parts() {
            for rows in part.rows.chunks(ROWS_IN_A_FLOAT) {
                latex += &float(&caption, &part.headings, rows);
                caption = escaped(&self.title) + ", continued";
            }
        }
        latex
    }
}
