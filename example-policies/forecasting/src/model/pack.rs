//! Lists the numbers of a value once, for both saving and restoring it.
//! As JSON they would take three times the room, and ten times the fuel.

pub trait Visitor {
    fn double(&mut self, number: &mut f64);
    /// For numbers that can do with seven digits.
    fn singles(&mut self, numbers: &mut [f64]);

    fn doubles<const N: usize>(&mut self, numbers: [&mut f64; N]) {
        numbers.into_iter().for_each(|number| self.double(number));
    }

    fn each_single<const N: usize>(&mut self, numbers: [&mut f64; N]) {
        numbers.into_iter().for_each(|number| self.singles(std::slice::from_mut(number)));
    }
}

pub trait Packed: Default {
    /// Visits every number, in an order that does not depend on their values.
    fn visit(&mut self, visitor: &mut impl Visitor);

    fn pack(&mut self) -> Vec<u8> {
        let mut writer = Writer(Vec::with_capacity(2048));
        self.visit(&mut writer);
        writer.0
    }

    /// None unless the bytes are just enough, and every number is finite.
    fn unpack(bytes: &[u8]) -> Option<Self> {
        let (mut value, mut reader) = (Self::default(), Reader { rest: bytes, sum: 0.0 });
        value.visit(&mut reader);
        (reader.rest.is_empty() && reader.sum.is_finite()).then_some(value)
    }
}

struct Writer(Vec<u8>);

impl Visitor for Writer {
    fn double(&mut self, number: &mut f64) {
        self.0.extend_from_slice(&number.to_le_bytes());
    }

    fn singles(&mut self, numbers: &mut [f64]) {
        let start = self.0.len();
        self.0.resize(start + 4 * numbers.len(), 0);
        for (bytes, number) in self.0[start..].as_chunks_mut().0.iter_mut().zip(numbers) {
            *bytes = (*number as f32).to_le_bytes();
        }
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    /// Of all that was read; NaN once the bytes have run out.
    sum: f64,
}

impl Reader<'_> {
    fn take(&mut self, length: usize) -> &[u8] {
        self.rest.split_off(..length).unwrap_or_else(|| {
            self.sum = f64::NAN;
            &[]
        })
    }
}

impl Visitor for Reader<'_> {
    fn double(&mut self, number: &mut f64) {
        *number = self.take(8).try_into().map_or(f64::NAN, f64::from_le_bytes);
        self.sum += *number;
    }

    fn singles(&mut self, numbers: &mut [f64]) {
        let (chunks, _) = self.take(4 * numbers.len()).as_chunks();
        for (number, bytes) in numbers.iter_mut().zip(chunks) {
            *number = f32::from_le_bytes(*bytes).into();
        }
        self.sum += numbers.iter().sum::<f64>();
    }
}
