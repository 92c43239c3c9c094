//! All signatures as one search.
//!
//! One pass over a line finds the plain text that some pattern needs. Only then is that pattern
//! compiled and run, so start-up and ordinary lines cost the same however many rules there are.

use std::cmp::Reverse;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use crate::Name;
use crate::signature::Signature;
use crate::text::printable;

const SHORTEST_LITERAL: usize = 3;
/// More of a literal would make the automaton larger, and hardly more selective.
const LONGEST_LITERAL: usize = 20;
const LONGEST_FIELD: usize = 200;

pub type Fields = Vec<(Name, String)>;

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("rule `{rule}`: the pattern `{pattern}` {reason}")]
    Pattern { rule: String, pattern: String, reason: String },
    #[error("there are too many patterns: {0}")]
    TooMany(#[from] aho_corasick::BuildError),
}

#[derive(Debug)]
pub struct Matcher {
    signatures: Vec<Signature>,
    expressions: Vec<Expressions>,
    all: Literals,
    /// Only those of the signatures for `NCCL INFO` lines, which are most of any log.
    for_info: Literals,
}

#[derive(Debug)]
struct Literals {
    search: AhoCorasick,
    /// For each literal, its signature and the pattern within that.
    owners: Vec<(usize, usize)>,
}

impl Literals {
    fn new<'a>(
        signatures: impl Iterator<Item = (usize, &'a Signature)>,
        kind: AhoCorasickKind,
    ) -> Result<Self, PatternError> {
        let (mut literals, mut owners) = (Vec::new(), Vec::new());
        for (index, signature) in signatures {
            for (position, pattern) in signature.patterns.iter().enumerate() {
                let needed = literals_of(pattern).map_err(|reason| PatternError::Pattern {
                    rule: signature.id.clone(),
                    pattern: pattern.clone(),
                    reason,
                })?;
                owners.extend(needed.iter().map(|_| (index, position)));
                literals.extend(needed);
            }
        }
        Ok(Self { search: AhoCorasick::builder().kind(Some(kind)).build(literals)?, owners })
    }
}

#[derive(Debug)]
struct Expressions {
    patterns: Vec<Expression>,
    unless: Vec<Expression>,
    details: Vec<Expression>,
}

#[derive(Debug)]
pub struct Match {
    pub signature: usize,
    pub fields: Fields,
    /// Where in the line the match ends.
    pub end: usize,
}

impl Matcher {
    pub fn new(signatures: Vec<Signature>) -> Result<Self, PatternError> {
        // A DFA searches fastest, but one for all the literals would take long to build.
        let all = Literals::new(signatures.iter().enumerate(), AhoCorasickKind::ContiguousNFA)?;
        let info = signatures.iter().enumerate().filter(|(_, signature)| signature.info);
        let for_info = Literals::new(info, AhoCorasickKind::DFA)?;
        let lazy = |sources: &[String]| sources.iter().map(|text| Expression::new(text)).collect();
        let expressions = (signatures.iter())
            .map(|signature| Expressions {
                patterns: lazy(&signature.patterns),
                unless: lazy(&signature.unless),
                details: lazy(&signature.details),
            })
            .collect();
        Ok(Self { signatures, expressions, all, for_info })
    }

    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// The matching signature of the highest priority. `is_info` marks an `NCCL INFO` line.
    pub fn find(&self, line: &[u8], is_info: bool) -> Option<Match> {
        let Literals { search, owners } = if is_info { &self.for_info } else { &self.all };
        let mut candidates: Vec<(usize, usize)> =
            search.find_overlapping_iter(line).map(|literal| owners[literal.pattern()]).collect();
        candidates.sort_unstable_by_key(|&(signature, pattern)| {
            (Reverse(self.signatures[signature].priority), signature, pattern)
        });
        candidates.dedup();
        candidates.into_iter().find_map(|(signature, pattern)| {
            let expressions = &self.expressions[signature];
            let mut fields = Fields::new();
            let end = expressions.patterns[pattern].capture(line, &mut fields)?;
            let is_vetoed = expressions.unless.iter().any(|veto| veto.is_match(line));
            (!is_vetoed).then_some(Match { signature, fields, end })
        })
    }

    /// Adds the fields that `line`, which follows a match of `signature`, supplies.
    pub fn add_details(&self, signature: usize, line: &[u8], fields: &mut Fields) {
        for detail in &self.expressions[signature].details {
            detail.capture(line, fields);
        }
    }
}

/// A regular expression that is compiled when it is first needed.
#[derive(Debug)]
pub struct Expression {
    source: String,
    compiled: OnceLock<Option<Compiled>>,
}

#[derive(Debug)]
struct Compiled {
    regex: Regex,
    named_groups: Vec<(usize, Name)>,
}

impl Expression {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), compiled: OnceLock::new() }
    }

    /// Says why `source` would never match, as rules are checked before they are used.
    pub fn check(source: &str) -> Result<(), regex::Error> {
        compile(source).map(drop)
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.compiled().is_some_and(|compiled| compiled.regex.is_match(text))
    }

    /// On a match, adds the named groups that `fields` lacks, and says where the match ends.
    fn capture(&self, line: &[u8], fields: &mut Fields) -> Option<usize> {
        let Compiled { regex, named_groups } = self.compiled()?;
        if named_groups.is_empty() {
            return regex.find(line).map(|found| found.end());
        }
        let captures = regex.captures(line)?;
        for (index, name) in named_groups {
            if let Some(group) = captures.get(*index).filter(|group| !group.is_empty())
                && fields.iter().all(|(known, _)| known != name)
            {
                let value = String::from_utf8_lossy(group.as_bytes());
                fields.push((name.clone(), printable(value.trim(), LONGEST_FIELD)));
            }
        }
        captures.get(0).map(|found| found.end())
    }

    fn compiled(&self) -> Option<&Compiled> {
        let build = || {
            let regex = compile(&self.source).ok()?;
            let names = regex.capture_names().enumerate();
            let named_groups = names.filter_map(|(at, name)| Some((at, name?.into()))).collect();
            Some(Compiled { regex, named_groups })
        };
        self.compiled.get_or_init(build).as_ref()
    }
}

fn compile(source: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(source).unicode(false).build()
}

/// Strings of which every match of `pattern` holds at least one.
fn literals_of(pattern: &str) -> Result<Vec<Vec<u8>>, String> {
    let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
    let syntax = parser.parse(pattern).map_err(|error| format!("is not valid: {error}"))?;
    let literals = required_literals(&syntax);
    if shortest(&literals) < SHORTEST_LITERAL {
        return Err(format!("can match without {SHORTEST_LITERAL} plain characters in a row"));
    }
    // The end of a literal is more telling than its start, which is often "error: ".
    let ending =
        |literal: &&[u8]| literal[literal.len().saturating_sub(LONGEST_LITERAL)..].to_vec();
    Ok(literals.iter().map(ending).collect())
}

fn shortest(literals: &[&[u8]]) -> usize {
    literals.iter().map(|literal| literal.len()).min().unwrap_or(0)
}

/// An empty string among the results means that nothing is required.
fn required_literals(syntax: &Hir) -> Vec<&[u8]> {
    match syntax.kind() {
        HirKind::Literal(literal) => vec![&literal.0],
        HirKind::Capture(capture) => required_literals(&capture.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => required_literals(&repetition.sub),
        HirKind::Alternation(branches) => branches.iter().flat_map(required_literals).collect(),
        HirKind::Concat(parts) => (parts.iter().map(required_literals))
            .max_by_key(|literals| shortest(literals))
            .unwrap_or_default(),
        _ => vec![&[]],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_branch_gives_a_literal() {
        let literals = literals_of(r"\w+ (?:timed out|was refused)(?: again and again)?").unwrap();
        assert_eq!(literals, [&b"timed out"[..], b"was refused"]);
    }

    #[test]
    fn a_pattern_that_needs_no_text_is_refused() {
        assert!(literals_of(r"failed|\d+").unwrap_err().contains("plain characters"));
        assert!(literals_of("(open").unwrap_err().contains("not valid"));
    }
}
