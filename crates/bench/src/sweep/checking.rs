//! Puts fresh data in the buffers, and judges what an operation made of it.

use serde::{Deserialize, Serialize};

use super::Sweep;
use crate::backend::{Memory, Mismatch};
use crate::collective::{Source, Span};
use crate::data::{Dataset, Format, Sample, load, recognise};
use crate::operation::Operation;
use crate::{Cell, Error, Pattern, Phase, WrongElement, WrongValues};

/// The elements fetched, from the first wrong one on, in which to look for more.
const WINDOW: usize = 16 << 10;
const SAMPLES: usize = 32;
const EXAMPLES: usize = 4;
/// The failed checks that a thread describes in one cell. It counts all.
const DESCRIBED: u64 = 4;

/// What one thread has found wrong in one cell.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub failed_checks: u64,
    pub elements: u64,
    /// Those not yet reported.
    pub findings: Vec<WrongValues>,
}

impl Sweep<'_, '_> {
    /// Runs the `-c` untimed checks.
    pub(super) fn check(&mut self, cell: &Cell, tally: &mut Tally) -> Result<(), Error> {
        let options = self.context.options;
        let graph = options.graph_launches > 0;
        let failed_before = tally.failed_checks;
        self.context.progress.enter(Phase::Checking, Some(*cell));
        for _ in 0..options.checks {
            self.fill()?;
            self.on_queue(graph, |queue| queue.begin_capture())?;
            self.start(0)?;
            self.on_queue(graph, |queue| queue.end_capture().and_then(|()| queue.replay()))?;
            self.backend.wait()?;
            // As in nccl-tests, only the first failure counts.
            if tally.failed_checks == failed_before {
                self.inspect(cell, None, tally)?;
            }
        }
        Ok(())
    }

    /// Writes new inputs, and blanks the rest of each output.
    pub(super) fn fill(&mut self) -> Result<(), Error> {
        self.seed += 1;
        let dataset = self.dataset();
        for (index, operation) in self.operations.iter().enumerate() {
            let memory = self.backend.memory(index);
            for (region, span) in operation.lay_out(&operation.output_before()) {
                if span.source == Source::Blank {
                    memory.fill(region, &dataset.sequence(span))?;
                }
            }
            let input = Span::input(operation.rank, 0, operation.input.len);
            memory.fill(operation.input, &dataset.sequence(input))?;
        }
        self.backend.wait()
    }

    /// Checks the results of the operation that followed the last [`fill`](Self::fill).
    pub(super) fn inspect(
        &mut self,
        cell: &Cell,
        iteration: Option<u64>,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        let (dataset, group) = (self.dataset(), self.context.group);
        let mut failed = false;
        for (index, operation) in self.operations.iter().enumerate() {
            let Some(result) = &operation.result else { continue };
            let rank = group.global_rank(operation.rank);
            let mut output =
                Output { memory: self.backend.memory(index), operation, result, dataset };
            if let Some(plant) = self.context.options.plant.filter(|plant| plant.rank == rank) {
                output.spoil(plant.offset)?;
            }
            let Some(mismatch) = output.compare()? else { continue };
            failed = true;
            tally.elements += mismatch.count;
            if tally.failed_checks >= DESCRIBED {
                continue;
            }
            let samples = output.samples(mismatch)?;
            let pattern = match recognise(dataset, &samples) {
                Pattern::MissingShare { rank } => {
                    Pattern::MissingShare { rank: group.global_rank(rank) }
                }
                pattern => pattern,
            };
            let examples = samples.iter().take(EXAMPLES).map(|s| self.example(s)).collect();
            let Mismatch { count, first, last } = mismatch;
            let cell = *cell;
            let wrong =
                WrongValues { rank, cell, iteration, count, first, last, examples, pattern };
            tally.findings.push(wrong);
        }
        tally.failed_checks += u64::from(failed);
        Ok(())
    }

    pub(super) fn dataset(&self) -> Dataset {
        let Operation { datatype, op, ranks, .. } = self.operations[0];
        Dataset { seed: self.seed, datatype, op, ranks }
    }

    fn example(&self, sample: &Sample) -> WrongElement {
        let dataset = self.dataset();
        WrongElement {
            offset: sample.offset,
            source: match sample.expected.source {
                Source::Input(rank) => Some(self.context.group.global_rank(rank)),
                Source::Blank | Source::Reduction => None,
            },
            expected: Format::describe(dataset.datatype, dataset.sequence(sample.expected).at(0)),
            actual: Format::describe(dataset.datatype, sample.actual),
        }
    }
}

/// One rank's output, and what it should hold.
struct Output<'a> {
    memory: &'a mut dyn Memory,
    operation: &'a Operation,
    result: &'a [Span],
    dataset: Dataset,
}

impl Output<'_> {
    /// Flips a bit that is beyond any tolerance.
    fn spoil(&mut self, offset: usize) -> Result<(), Error> {
        if offset >= self.operation.output.len {
            return Ok(());
        }
        let element = self.operation.output.part(offset, 1);
        let mut bytes = self.memory.read(element)?;
        bytes[0] ^= 1 << 2;
        self.memory.write(element, &bytes)
    }

    fn compare(&mut self) -> Result<Option<Mismatch>, Error> {
        let mut all = None;
        for (region, span) in self.operation.lay_out(self.result) {
            if let Some(found) = self.memory.compare(region, &self.dataset.sequence(span))? {
                let offset = region.start - self.operation.output.start;
                let all =
                    all.get_or_insert(Mismatch { count: 0, first: offset + found.first, last: 0 });
                all.count += found.count;
                all.last = offset + found.last;
            }
        }
        Ok(all)
    }

    /// The first few wrong elements, and the last.
    fn samples(&mut self, Mismatch { first, last, .. }: Mismatch) -> Result<Vec<Sample>, Error> {
        let mut samples = self.wrong_among(first, WINDOW.min(last - first))?;
        samples.extend(self.wrong_among(last, 1)?);
        Ok(samples)
    }

    fn wrong_among(&mut self, first: usize, len: usize) -> Result<Vec<Sample>, Error> {
        let region = self.operation.output.part(first, len);
        let bytes = self.memory.read(region)?;
        let before = self.operation.output_before();
        let samples = bytes
            .chunks_exact(region.element_size)
            .zip(elements(self.result, first).zip(elements(&before, first)))
            .zip(first..)
            .map(|((bytes, (expected, before)), offset)| Sample {
                offset,
                actual: load(bytes),
                expected,
                before,
            });
        let wrong = |s: &Sample| !self.dataset.sequence(s.expected).accepts(0, s.actual);
        Ok(samples.filter(wrong).take(SAMPLES).collect())
    }
}

/// A span of one for each element of `spans`, from the `skip`th on.
fn elements(spans: &[Span], mut skip: usize) -> impl Iterator<Item = Span> {
    spans.iter().flat_map(move |&span| {
        let skipped = skip.min(span.len);
        skip -= skipped;
        (skipped..span.len).map(move |offset| Span { start: span.start + offset, len: 1, ..span })
    })
}
