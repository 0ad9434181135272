use cmdstat_protocol::datagram::{Chunk, Transfer};

use super::{GivenUp, MAX_BYTES, Reassembly};
use crate::sys::clock::SECOND;

const SENDER: [u8; 16] = [1; 16];
const TEXT: &[u8] = b"SELECT 1234";

fn transfer(id: u32) -> Transfer {
    Transfer { id, len: 11 }
}

fn piece(it: &mut Reassembly<u32>, id: u32, range: std::ops::Range<usize>, now: u64) {
    if range.start == 0 {
        return it.announce(SENDER, transfer(id), &TEXT[range], id, 0, now);
    }
    let chunk = Chunk {
        transfer: transfer(id),
        offset: range.start as u32,
        bytes: &TEXT[range],
    };
    it.chunk(SENDER, &chunk, now);
}

fn done(it: &mut Reassembly<u32>) -> Option<(u32, Result<Vec<u8>, GivenUp>)> {
    let done = it.next_done()?;
    it.release(done.bytes);
    Some((done.event, done.pieces.map(|pieces| pieces.concat())))
}

#[test]
fn pieces_make_the_text_in_any_order() {
    for order in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        let mut it = Reassembly::new();
        for n in order {
            assert_eq!(done(&mut it), None);
            piece(&mut it, 7, [0..3, 3..8, 8..11][n].clone(), 0);
        }
        assert_eq!((done(&mut it), it.bytes), (Some((7, Ok(TEXT.into()))), 0));
    }
}

#[test]
fn overlapping_pieces_never_fill_a_hole() {
    let mut it = Reassembly::new();
    for range in [0..3, 3..8, 5..8] {
        piece(&mut it, 7, range, 0);
    }
    assert_eq!((done(&mut it), it.refused), (None, 1));
    it.sweep(3 * SECOND);
    assert_eq!(
        (done(&mut it), it.bytes),
        (Some((7, Err(GivenUp::Contradicted))), 0)
    );
}

#[test]
fn a_text_waits_its_turn_behind_one_that_moves() {
    let mut it = Reassembly::new();
    piece(&mut it, 1, 0..1, 0);
    piece(&mut it, 2, 0..1, 0);
    for n in 1..11 {
        it.sweep(n as u64 * SECOND);
        piece(&mut it, 1, n..n + 1, n as u64 * SECOND);
    }
    it.sweep(12 * SECOND);
    assert_eq!(
        [done(&mut it), done(&mut it)],
        [Some((1, Ok(TEXT.into()))), None]
    );
    it.sweep(13 * SECOND);
    assert_eq!(done(&mut it), Some((2, Err(GivenUp::Stalled))));
}

#[test]
fn a_flood_of_unfinished_texts_is_bounded_and_every_event_comes_out() {
    let (mut it, bytes) = (Reassembly::new(), [0; 60_000]);
    for id in 0..3000 {
        let transfer = Transfer { id, len: 16 << 20 };
        it.announce(SENDER, transfer, b"SELECT", id, 100, 0);
        it.chunk(
            SENDER,
            &Chunk {
                transfer,
                offset: 6,
                bytes: &bytes,
            },
            0,
        );
        assert!(it.bytes <= MAX_BYTES);
    }
    assert!(it.refused > 0);
    it.sweep(3 * SECOND);
    assert_eq!(
        (std::iter::from_fn(|| done(&mut it)).count(), it.bytes),
        (3000, 0)
    );
}

#[test]
fn texts_that_were_given_up_do_not_crowd_out_the_rest() {
    let (mut it, bytes) = (Reassembly::new(), &vec![0; 1 << 20]);
    let transfer = Transfer {
        id: 1,
        len: 16 << 20,
    };
    (0..12).for_each(|sender| it.announce([sender; 16], transfer, b"", 0, 0, 0));
    for offset in (0..16).map(|n| n << 20) {
        (0..12).for_each(|sender| {
            it.chunk(
                [sender; 16],
                &Chunk {
                    transfer,
                    offset,
                    bytes,
                },
                0,
            )
        });
    }
    let outcomes = std::iter::from_fn(|| it.next_done()).map(|done| done.pieces.err());
    let given_up: Vec<_> = outcomes.collect();
    let count = |why| given_up.iter().filter(|&&other| other == why).count();
    assert_eq!((count(None), count(Some(GivenUp::NoRoom))), (4, 8));
}

#[test]
fn a_text_that_moves_but_never_ends_is_too_slow() {
    let mut it = Reassembly::new();
    piece(&mut it, 1, 0..1, 0);
    piece(&mut it, 1, 1..2, 90 * SECOND);
    it.sweep(91 * SECOND);
    assert_eq!(done(&mut it), Some((1, Err(GivenUp::TooSlow))));
}
