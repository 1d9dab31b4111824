//! TOML whose every key and value knows its line.

use std::fmt;

use anyhow::{Error, Result, anyhow};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::model::Name;

pub struct Document<'a> {
    file: Name,
    text: &'a str,
    newlines: Vec<usize>,
}

/// A line of the file.
#[derive(Clone)]
pub struct Place {
    file: Name,
    pub line: usize,
}

/// A value, with the key that it was given for.
#[derive(Clone)]
pub struct Value<'a> {
    document: &'a Document<'a>,
    pub key: &'a str,
    parsed: &'a Spanned<DeValue<'a>>,
}

/// A table whose keys are all valid.
pub struct Table<'a>(Vec<Value<'a>>);

impl<'a> Document<'a> {
    pub fn new(file: Name, text: &'a str) -> Self {
        Self { file, text, newlines: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    /// Hands the top of the document to `read`.
    pub fn read<T>(&self, read: impl FnOnce(Value<'_>) -> Result<T>) -> Result<T> {
        let top = DeTable::parse(self.text).map_err(|error| {
            let place = self.place(error.span().unwrap_or_default().start);
            let line = self.text.split('\n').nth(place.line - 1).unwrap_or_default();
            let pasted = "; it has a curly quote or a no-break space, so type it again";
            let hint =
                if line.contains(['“', '”', '‘', '’', '\u{a0}']) { pasted } else { "" };
            place.mistake(format_args!("{}{hint}", error.message()))
        })?;
        let value = Spanned::new(top.span(), DeValue::Table(top.into_inner()));
        read(Value { document: self, key: "", parsed: &value })
    }

    fn place(&self, offset: usize) -> Place {
        let line = self.newlines.partition_point(|newline| *newline < offset) + 1;
        Place { file: self.file.clone(), line }
    }
}

impl Place {
    /// The line itself is not quoted, since a command may hold a secret.
    pub fn mistake(&self, what: impl fmt::Display) -> Error {
        anyhow!("{self}: {}", Name::from(what.to_string().as_str()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl<'a> Value<'a> {
    pub fn place(&self) -> Place {
        self.document.place(self.parsed.span().start)
    }

    pub fn mistake(&self, what: impl fmt::Display) -> Error {
        self.place().mistake(format_args!("{}: {what}", self.key))
    }

    /// The items of a list. Any other value is a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.parsed.get_ref() {
            DeValue::Array(items) => items.iter().map(|parsed| Self { parsed, ..*self }).collect(),
            _ => vec![self.clone()],
        }
    }

    pub fn is_list(&self) -> bool {
        self.parsed.get_ref().is_array()
    }

    /// As it would be typed after an option, so that `10` and `"10"` are the same.
    pub fn text(&self) -> Result<String> {
        match self.parsed.get_ref() {
            DeValue::String(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(self.mistake("a letter cannot be read; save the file as UTF-8"))
            }
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(truth) => Ok(truth.to_string()),
            DeValue::Datetime(date) => Ok(date.to_string()),
            DeValue::Array(_) => Err(self.mistake("give one value, and not a list")),
            DeValue::Table(_) => Err(self.mistake("give one value, and not a table")),
        }
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        parse(&self.text()?).map_err(|why| self.mistake(why))
    }

    /// Its value for one of these keys, if it is a table that has one.
    pub fn any_of(&self, keys: &[&'a str]) -> Option<Self> {
        let value = |&key| Some(Self { key, parsed: self.parsed.get_ref().get(key)?, ..*self });
        keys.iter().find_map(value)
    }

    /// A table with no key but these. `example` shows one.
    pub fn table(&self, keys: &[&'a str], example: &str) -> Result<Table<'a>> {
        let DeValue::Table(table) = self.parsed.get_ref() else {
            return Err(self.mistake(format_args!("write it like {example}")));
        };
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entries = entries.into_iter().map(|(key, value)| {
            let known = keys.iter().find(|it| *it == key.get_ref()).ok_or_else(|| {
                self.document.place(key.span().start).mistake(unknown("key", key.get_ref(), keys))
            })?;
            Ok(Self { document: self.document, key: known, parsed: value })
        });
        entries.collect::<Result<_>>().map(Table)
    }
}

impl<'a> Table<'a> {
    /// In the order of the file.
    pub fn values(&self) -> &[Value<'a>] {
        &self.0
    }

    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        self.0.iter().find(|value| value.key == key)
    }

    pub fn parse<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        self.get(key).map(|value| value.parse(parse)).transpose()
    }
}

/// Says that `word` is none of the `valid` ones, and which was probably meant.
pub fn unknown(what: &str, word: &str, valid: &[&str]) -> String {
    const ALIKE: f64 = 0.5;
    let lower = word.to_lowercase();
    let likeness = valid.iter().map(|it| (strsim::normalized_damerau_levenshtein(&lower, it), it));
    let nearest = likeness.filter(|(score, _)| *score > ALIKE).max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = match nearest {
        Some((_, nearest)) => format!("did you mean `{nearest}`?"),
        None if valid.is_empty() => "there are none".into(),
        None => format!("it can be {}", valid.join(", ")),
    };
    Name::from(format!("unknown {what} `{word}`; {hint}").as_str()).to_string()
}
