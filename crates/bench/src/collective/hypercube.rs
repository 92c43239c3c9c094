//! An all-gather made of messages: ranks swap all that they hold along each dimension in turn.

use super::{Admission, Call, Definition, Exchange, Request, Shape, Span, Swap, Transfer};
use crate::{Error, Options};

pub(super) struct Hypercube;

impl Definition for Hypercube {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::gathering(request)
    }

    fn result(&self, request: &Request<'_>, _rank: usize) -> Option<Vec<Span>> {
        Some(request.block_of_each(0))
    }

    fn call(&self, request: &Request<'_>, rank: usize) -> Call {
        let block = request.block();
        let swaps = (0..request.ranks.ilog2()).map(|dimension| {
            let held = 1 << dimension;
            let peer = rank ^ held;
            let blocks_of =
                |holder| Transfer::output(peer, holder / held * held * block, held * block);
            Swap { send: blocks_of(rank), receive: blocks_of(peer) }
        });
        let keep_at = Some(rank * block);
        Call::Exchange(Exchange { keep_at, swaps: swaps.collect(), ordered: true, builtin: None })
    }

    fn bus_factor(&self, _ranks: f64) -> f64 {
        1.0
    }

    fn elements_moved(&self, request: &Request<'_>) -> usize {
        request.block() * (request.ranks - 1)
    }

    /// nccl-tests skips other rank counts and succeeds, and scripts that run every test rely on it.
    fn admit(&self, _options: &Options, ranks: usize) -> Result<Admission, Error> {
        Ok(if ranks.is_power_of_two() {
            Admission::Run
        } else {
            Admission::Skip {
                why: format!("Skipping hypercube: {ranks} ranks is not a power of 2"),
            }
        })
    }
}
