//! Reasons, built without `format!`: formatting floats would cost more fuel than deciding does.

pub struct Reason(String);

impl Reason {
    pub fn requests(requests: f64) -> Self {
        let unit = if requests == 1.0 { " request" } else { " requests" };
        Self(String::with_capacity(96)).number(requests).text(unit)
    }

    pub fn load(requests: f64, ready: u32, goal: f64) -> Self {
        let start = Self::requests(requests).text(" on ").count(ready);
        start.text(" ready, goal ").number(goal).text(" each")
    }

    pub fn text(mut self, text: &str) -> Self {
        self.0.push_str(text);
        self
    }

    pub fn count(mut self, count: u32) -> Self {
        self.digits(count.into());
        self
    }

    /// A number that is not negative, to at most three decimals.
    pub fn number(mut self, number: f64) -> Self {
        let thousandths = (number * 1000.0 + 0.5) as u64;
        if thousandths == 0 && number > 0.0 {
            return self.text("<0.001");
        }
        if thousandths == u64::MAX {
            return self.text(">1e16");
        }
        self.digits(thousandths / 1000);
        let mut fraction = thousandths % 1000;
        if fraction > 0 {
            self.0.push('.');
        }
        while fraction > 0 {
            self.digits(fraction / 100);
            fraction = fraction % 100 * 10;
        }
        self
    }

    fn digits(&mut self, number: u64) {
        if number >= 10 {
            self.digits(number / 10);
        }
        self.0.push(char::from(b'0' + (number % 10) as u8));
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.0
    }
}
