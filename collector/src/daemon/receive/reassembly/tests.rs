use cmdstat_protocol::datagram::{Chunk, Transfer};

use super::{AbandonReason, MAX_BYTES, Reassembly};
use crate::sys::clock::SECOND;

const SENDER: [u8; 16] = [1; 16];
const TEXT: &[u8] = b"SELECT 1234";

fn transfer(id: u32) -> Transfer {
    Transfer { id, len: 11 }
}

fn piece(reassembly: &mut Reassembly<u32>, id: u32, range: std::ops::Range<usize>, now: u64) {
    if range.start == 0 {
        return reassembly.announce(SENDER, transfer(id), &TEXT[range], id, 0, now);
    }
    let chunk = Chunk {
        transfer: transfer(id),
        offset: range.start as u32,
        bytes: &TEXT[range],
    };
    reassembly.chunk(SENDER, &chunk, now);
}

fn done(reassembly: &mut Reassembly<u32>) -> Option<(u32, Result<Vec<u8>, AbandonReason>)> {
    let done = reassembly.next_done()?;
    reassembly.release(done.bytes);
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
        let mut reassembly = Reassembly::new();
        for n in order {
            assert_eq!(done(&mut reassembly), None);
            piece(&mut reassembly, 7, [0..3, 3..8, 8..11][n].clone(), 0);
        }
        assert_eq!(
            (done(&mut reassembly), reassembly.bytes),
            (Some((7, Ok(TEXT.into()))), 0)
        );
    }
}

#[test]
fn overlapping_pieces_never_fill_a_hole() {
    let mut reassembly = Reassembly::new();
    for range in [0..3, 3..8, 5..8] {
        piece(&mut reassembly, 7, range, 0);
    }
    assert_eq!((done(&mut reassembly), reassembly.refused), (None, 1));
    reassembly.sweep(3 * SECOND);
    assert_eq!(
        (done(&mut reassembly), reassembly.bytes),
        (Some((7, Err(AbandonReason::Contradicted))), 0)
    );
}

#[test]
fn a_text_waits_its_turn_behind_one_that_moves() {
    let mut reassembly = Reassembly::new();
    piece(&mut reassembly, 1, 0..1, 0);
    piece(&mut reassembly, 2, 0..1, 0);
    for n in 1..11 {
        reassembly.sweep(n as u64 * SECOND);
        piece(&mut reassembly, 1, n..n + 1, n as u64 * SECOND);
    }
    reassembly.sweep(12 * SECOND);
    assert_eq!(
        [done(&mut reassembly), done(&mut reassembly)],
        [Some((1, Ok(TEXT.into()))), None]
    );
    reassembly.sweep(13 * SECOND);
    assert_eq!(
        done(&mut reassembly),
        Some((2, Err(AbandonReason::Stalled)))
    );
}

#[test]
fn a_flood_of_unfinished_texts_is_bounded_and_every_event_comes_out() {
    let (mut reassembly, bytes) = (Reassembly::new(), [0; 60_000]);
    for id in 0..3000 {
        let transfer = Transfer { id, len: 16 << 20 };
        reassembly.announce(SENDER, transfer, b"SELECT", id, 100, 0);
        reassembly.chunk(
            SENDER,
            &Chunk {
                transfer,
                offset: 6,
                bytes: &bytes,
            },
            0,
        );
        assert!(reassembly.bytes <= MAX_BYTES);
    }
    assert!(reassembly.refused > 0);
    reassembly.sweep(3 * SECOND);
    assert_eq!(
        (
            std::iter::from_fn(|| done(&mut reassembly)).count(),
            reassembly.bytes
        ),
        (3000, 0)
    );
}

#[test]
fn texts_that_were_given_up_do_not_crowd_out_the_rest() {
    let (mut reassembly, bytes) = (Reassembly::new(), &vec![0; 1 << 20]);
    let transfer = Transfer {
        id: 1,
        len: 16 << 20,
    };
    (0..12).for_each(|sender| reassembly.announce([sender; 16], transfer, b"", 0, 0, 0));
    for offset in (0..16).map(|n| n << 20) {
        (0..12).for_each(|sender| {
            reassembly.chunk(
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
    let outcomes = std::iter::from_fn(|| reassembly.next_done()).map(|done| done.pieces.err());
    let given_up: Vec<_> = outcomes.collect();
    let count = |why| given_up.iter().filter(|&&other| other == why).count();
    assert_eq!((count(None), count(Some(AbandonReason::NoRoom))), (4, 8));
}

#[test]
fn a_text_that_moves_but_never_ends_is_too_slow() {
    let mut reassembly = Reassembly::new();
    piece(&mut reassembly, 1, 0..1, 0);
    piece(&mut reassembly, 1, 1..2, 90 * SECOND);
    reassembly.sweep(91 * SECOND);
    assert_eq!(
        done(&mut reassembly),
        Some((1, Err(AbandonReason::TooSlow)))
    );
}
