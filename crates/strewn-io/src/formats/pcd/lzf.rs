//! LZF: runs of up to 32 literal bytes, and copies from up to 8,192 bytes back.
//!
//! The `lzf` crate panics on some data that hardly compresses, and decodes no more than 2 GiB.

const MAX_LITERALS: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
const MIN_COPY: usize = 3;
/// Lengths from this one on take a further byte.
const LONG_COPY: usize = 9;
const MAX_COPY: usize = LONG_COPY + 255;
/// The longest copy is coded in three bytes.
pub(super) const MAX_RATIO: usize = MAX_COPY / 3;

/// Fills `out`, or returns None if `coded` does not decode to exactly its length.
pub(super) fn decompress(mut coded: &[u8], out: &mut [u8]) -> Option<()> {
    let mut at = 0;
    while let Some(&control) = coded.split_off_first() {
        let control = usize::from(control);
        if control < MAX_LITERALS {
            out.get_mut(at..=at + control)?.copy_from_slice(coded.split_off(..=control)?);
            at += control + 1;
            continue;
        }
        let mut len = (control >> 5) + 2;
        if len == LONG_COPY {
            len += usize::from(*coded.split_off_first()?);
        }
        let distance = ((control & 0x1f) << 8) + usize::from(*coded.split_off_first()?) + 1;
        let window = out.get_mut(at.checked_sub(distance)?..at + len)?;
        // A copy may overlap itself, and then repeats its first bytes.
        let mut known = distance;
        while known < window.len() {
            let more = known.min(window.len() - known);
            window.copy_within(..more, known);
            known += more;
        }
        at += len;
    }
    (at == out.len()).then_some(())
}

/// A stream has no header, so the streams of consecutive pieces can be joined.
pub(super) fn compress(bytes: &[u8]) -> Vec<u8> {
    const TABLE_BITS: u32 = 14;
    let mut coded = Vec::with_capacity(bytes.len());
    let mut latest = vec![0usize; 1 << TABLE_BITS];
    let mut at = 0;
    let mut done = 0;
    while let Some(&[first, second, third]) = bytes[at..].first_chunk::<MIN_COPY>() {
        let hash = u32::from_le_bytes([first, second, third, 0]).wrapping_mul(0x9e37_79b1)
            >> (32 - TABLE_BITS);
        let from = std::mem::replace(&mut latest[hash as usize], at);
        let distance = at - from;
        if !(1..=MAX_DISTANCE).contains(&distance)
            || bytes[from..][..MIN_COPY] != [first, second, third]
        {
            at += 1;
            continue;
        }
        let pairs = bytes[at..].iter().zip(&bytes[from..]).take(MAX_COPY);
        let len = pairs.take_while(|(new, old)| new == old).count();
        push_literals(&mut coded, &bytes[done..at]);
        coded.push((((len.min(LONG_COPY) - 2) << 5) | ((distance - 1) >> 8)) as u8);
        coded.extend(len.checked_sub(LONG_COPY).map(|more| more as u8));
        coded.push((distance - 1) as u8);
        at += len;
        done = at;
    }
    push_literals(&mut coded, &bytes[done..]);
    coded
}

fn push_literals(coded: &mut Vec<u8>, literals: &[u8]) {
    for run in literals.chunks(MAX_LITERALS) {
        coded.push(run.len() as u8 - 1);
        coded.extend_from_slice(run);
    }
}
