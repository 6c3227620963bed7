//! "Did you mean ...?"

/// Longer words are not typing mistakes, and edit distance is quadratic.
const MAX_WORD_BYTES: usize = 256;

/// The candidate that `word` is most likely a slip for, if any is close. Letter case, `-` and `_`
/// do not count, and a word also matches a longer name that contains it (`max`, `max_replicas`).
pub fn nearest<'a, S>(word: &str, candidates: impl IntoIterator<Item = &'a S>) -> Option<&'a str>
where
    S: AsRef<str> + ?Sized + 'a,
{
    if word.len() > MAX_WORD_BYTES {
        return None;
    }
    let word = fold(word);
    candidates
        .into_iter()
        .map(AsRef::as_ref)
        .filter_map(|candidate| Some((distance(&word, &fold(candidate))?, candidate)))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

fn fold(word: &str) -> String {
    word.to_lowercase().replace(['-', '_', ' '], "")
}

fn distance(a: &str, b: &str) -> Option<usize> {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let edits = strsim::osa_distance(a, b);
    let close = edits <= (long.len() / 3).max(1) || (short.len() >= 3 && long.contains(short));
    close.then_some(edits)
}
