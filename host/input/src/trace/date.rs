//! One date or time of day, in any of the usual spellings.
//!
//! jiff checks the calendar and knows the zones. The spellings are too many to try as formats
//! on millions of rows, so a cell is scanned once, for whichever parts it has.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::{DAY_MS, DateOrder, HOUR_MS, MINUTE_MS, SECOND_MS};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const FILLERS: [&str; 7] = ["t", "at", "of", "st", "nd", "rd", "th"];
/// Hours east of UTC. IST, which names three zones, is left out.
const ZONES: [(&str, i64); 21] = [
    ("z", 0),
    ("utc", 0),
    ("gmt", 0),
    ("wet", 0),
    ("bst", 1),
    ("cet", 1),
    ("cest", 2),
    ("eet", 2),
    ("eest", 3),
    ("jst", 9),
    ("kst", 9),
    ("aest", 10),
    ("aedt", 11),
    ("edt", -4),
    ("est", -5),
    ("cdt", -5),
    ("cst", -6),
    ("mdt", -6),
    ("mst", -7),
    ("pdt", -7),
    ("pst", -8),
];

/// A cell as it was written, before the order of day and month is known.
#[derive(Default)]
pub(super) struct Stamp<'a> {
    /// The numbers of the date, and how many digits each had.
    numbers: [(i64, usize); 3],
    count: usize,
    month_name: Option<i64>,
    /// `1.2.2024`, which is day first wherever it is used.
    pub dotted: bool,
    pub clock_ms: Option<i64>,
    offset_ms: Option<i64>,
    zone_name: Option<&'a str>,
}

impl<'a> Stamp<'a> {
    pub fn parse(cell: &'a str) -> Option<Self> {
        let mut stamp = Self::default();
        let mut rest = Scanner(cell);
        while let Some(c) = rest.0.chars().next() {
            match c {
                '0'..='9' => stamp.number(&mut rest)?,
                'a'..='z' | 'A'..='Z' => stamp.word(&mut rest)?,
                '+' | '-' if stamp.clock_ms.is_some() && stamp.has_date() => {
                    stamp.offset(&mut rest)?
                }
                '-' | '/' | '.' | ',' | '_' | '@' | '[' | ']' | '(' | ')' | '年' | '月' | '日' =>
                {
                    stamp.dotted |= c == '.' && stamp.count == 1;
                    rest.eat(c);
                }
                _ if c.is_whitespace() => _ = rest.eat(c),
                _ => return None,
            }
        }
        let is_clock = stamp.count == 0 && stamp.month_name.is_none() && stamp.clock_ms.is_some();
        (is_clock || stamp.has_date()).then_some(stamp)
    }

    pub fn has_date(&self) -> bool {
        self.count + usize::from(self.month_name.is_some()) == 3
    }

    pub fn has_zone(&self) -> bool {
        self.offset_ms.is_some() || self.zone_name.is_some()
    }

    /// Whether the order of day and month could matter.
    pub fn needs_order(&self) -> bool {
        self.count == 3 && self.numbers[0].1 <= 2
    }

    /// Milliseconds since the epoch, or since midnight if there is no date. None if there is no
    /// such day or zone.
    pub fn instant_ms(&self, order: DateOrder) -> Option<i64> {
        let clock_ms = self.clock_ms.unwrap_or(0);
        if !self.has_date() {
            return Some(clock_ms);
        }
        if clock_ms > DAY_MS {
            return None;
        }
        let midnight = self.date(order)?.to_datetime(Time::midnight());
        if let (None, Some(name)) = (self.offset_ms, self.zone_name) {
            let local = midnight.checked_add(jiff::SignedDuration::from_millis(clock_ms)).ok()?;
            return Some(TimeZone::get(name).ok()?.to_timestamp(local).ok()?.as_millisecond());
        }
        let epoch = Date::constant(1970, 1, 1).to_datetime(Time::midnight());
        let midnight_ms = midnight.duration_since(epoch).as_secs() * SECOND_MS;
        Some(midnight_ms + clock_ms - self.offset_ms.unwrap_or(0))
    }

    fn date(&self, order: DateOrder) -> Option<Date> {
        let [a, b, c] = self.numbers;
        let (year, month, day) = match (self.month_name, order) {
            (Some(month), _) if a.1 == 4 => (a, month, b.0),
            (Some(month), _) => (b, month, a.0),
            (None, _) if a.1 == 4 => (a, b.0, c.0),
            (None, DateOrder::Dmy) => (c, b.0, a.0),
            (None, DateOrder::Mdy) => (c, a.0, b.0),
        };
        let year = match year {
            (year, 4) => year,
            (year @ 69.., 2) => 1900 + year,
            (year, 2) => 2000 + year,
            _ => return None,
        };
        Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
    }

    fn number(&mut self, rest: &mut Scanner<'_>) -> Option<()> {
        let (value, digits) = rest.digits()?;
        match digits {
            // 20240131, 20240131120000
            8 | 10 | 12 | 14 if self.count == 0 && self.month_name.is_none() => {
                let whole = value * 10i64.pow(14 - digits as u32);
                let date = whole / 1_000_000;
                self.numbers = [(date / 10_000, 4), (date / 100 % 100, 2), (date % 100, 2)];
                self.count = 3;
                if digits > 8 {
                    self.packed_clock(whole % 1_000_000, rest)?;
                }
            }
            4 | 6 if self.has_date() => {
                self.packed_clock(value * 10i64.pow(6 - digits as u32), rest)?
            }
            // A colon after the year is a web server's: 31/Jan/2024:12:00:00.
            ..=3 if rest.eat(':') => self.clock(value, ':', rest)?,
            // 12.30.00, 12 PM
            ..=2 if self.has_date() && rest.eat('.') => self.clock(value, '.', rest)?,
            ..=2 if self.has_date() && rest.0.trim_start().starts_with(['a', 'A', 'p', 'P']) => {
                self.set_clock(value, 0, 0, 0)?;
            }
            ..=4 if !self.has_date() => {
                self.numbers[self.count] = (value, digits);
                self.count += 1;
                rest.eat(':');
            }
            _ => return None,
        }
        Some(())
    }

    fn clock(&mut self, hour: i64, separator: char, rest: &mut Scanner<'_>) -> Option<()> {
        let minute = rest.two_digits()?;
        if rest.eat(separator) {
            self.set_clock(hour, minute, rest.two_digits()?, rest.fraction_ms())
        } else {
            self.set_clock(hour, minute, 0, 0)
        }
    }

    fn packed_clock(&mut self, hhmmss: i64, rest: &mut Scanner<'_>) -> Option<()> {
        self.set_clock(hhmmss / 10_000, hhmmss / 100 % 100, hhmmss % 100, rest.fraction_ms())
    }

    fn set_clock(&mut self, hour: i64, minute: i64, second: i64, ms: i64) -> Option<()> {
        let clock_ms = hour * HOUR_MS + minute * MINUTE_MS + second * SECOND_MS + ms;
        (self.clock_ms.replace(clock_ms).is_none() && minute < 60 && second <= 60).then_some(())
    }

    fn offset(&mut self, rest: &mut Scanner<'_>) -> Option<()> {
        let sign = if rest.eat('+') || !rest.eat('-') { 1 } else { -1 };
        let (hours, minutes) = match rest.digits()? {
            (hhmm, 4) => (hhmm / 100, hhmm % 100),
            (hours, ..=2) if rest.eat(':') => (hours, rest.two_digits()?),
            (hours, ..=2) => (hours, 0),
            _ => return None,
        };
        self.offset_ms = Some(sign * (hours * HOUR_MS + minutes * MINUTE_MS));
        // JavaScript adds "(Central European Time)".
        if rest.0.starts_with(" (") && rest.0.ends_with("Time)") {
            rest.0 = "";
        }
        (hours <= 14 && minutes < 60).then_some(())
    }

    fn word(&mut self, rest: &mut Scanner<'a>) -> Option<()> {
        let whole = rest.0;
        let word = rest.take(|b| b.is_ascii_alphabetic());
        let is = |known: &str| known.eq_ignore_ascii_case(word);
        let begins = |name: &&str| word.len() >= 3 && name.get(..word.len()).is_some_and(is);
        if FILLERS.into_iter().any(is) {
            return Some(());
        }
        if let Some((_, hours)) = ZONES.iter().find(|(name, _)| is(name)) {
            self.offset_ms.get_or_insert(hours * HOUR_MS);
        } else if let Some(index) = MONTHS.iter().position(begins) {
            if self.has_date() || self.month_name.replace(index as i64 + 1).is_some() {
                return None;
            }
        } else if is("am")
            || is("pm")
            || (is("a") || is("p")) && rest.eat('.') && (rest.eat('m') || rest.eat('M'))
        {
            let clock_ms = self.clock_ms.filter(|ms| *ms < 13 * HOUR_MS)? % (12 * HOUR_MS);
            let is_afternoon = word.starts_with(['p', 'P']);
            self.clock_ms = Some(clock_ms + if is_afternoon { 12 * HOUR_MS } else { 0 });
        } else if rest.0.starts_with('/') && self.has_date() {
            rest.0 = whole;
            self.zone_name = Some(rest.take(|b| b.is_ascii_alphanumeric() || b"/_+-".contains(&b)));
        } else if !WEEKDAYS.iter().any(begins) {
            return None;
        }
        Some(())
    }
}

/// Whether a cell lacks only the day to be a date: `2025-01`, `01/2025`, `Jan 2025`.
pub(super) fn is_month(cell: &str) -> bool {
    [format!("{cell}-1"), format!("1-{cell}")].iter().any(|date| {
        let stamp = Stamp::parse(date).filter(Stamp::has_date);
        stamp.is_some_and(|stamp| stamp.date(DateOrder::Dmy).is_some())
    })
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn eat(&mut self, c: char) -> bool {
        self.0.strip_prefix(c).map(|rest| self.0 = rest).is_some()
    }

    /// `wanted` must hold for ASCII only.
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.bytes().take_while(|b| wanted(*b)).count());
        self.0 = rest;
        taken
    }

    fn digits(&mut self) -> Option<(i64, usize)> {
        let digits = self.take(|b| b.is_ascii_digit());
        Some((digits.parse().ok()?, digits.len()))
    }

    fn two_digits(&mut self) -> Option<i64> {
        self.digits().and_then(|(value, digits)| (digits == 2).then_some(value))
    }

    fn fraction_ms(&mut self) -> i64 {
        if !matches!(self.0.as_bytes(), [b'.' | b',', b'0'..=b'9', ..]) {
            return 0;
        }
        self.0 = &self.0[1..];
        let digits = self.take(|b| b.is_ascii_digit()).bytes();
        digits.zip([100, 10, 1]).map(|(digit, ms)| i64::from(digit - b'0') * ms).sum()
    }
}
