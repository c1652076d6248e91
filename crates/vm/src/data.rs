//! Data inputs: numbers that are equal in all lanes and change between runs. They are immediates, not registers.

/// Makes the immediate at `immediate_index` `scale × data[datum_index]` plus its stored value.
#[derive(Clone, Copy)]
pub struct DataReference {
    pub immediate_index: u32,
    pub datum_index: u32,
    pub scale: f64,
}

/// References with one scale and offset, whose indices are arithmetic progressions.
struct StridedCopy {
    first: DataReference,
    offset: f64,
    immediate_stride: isize,
    datum_stride: isize,
    length: usize,
}

/// The copies that write one run's data into the immediates.
#[derive(Default)]
pub struct DataLoader(Vec<StridedCopy>);

impl DataLoader {
    /// Appends a reference. Consecutive ones share a copy where they can.
    pub fn push(&mut self, reference: DataReference, offset: f64) {
        if let Some(copy) =
            self.0.last_mut().filter(|copy| (copy.first.scale, copy.offset) == (reference.scale, offset))
        {
            let immediate_distance = reference.immediate_index as isize - copy.first.immediate_index as isize;
            let datum_distance = reference.datum_index as isize - copy.first.datum_index as isize;
            if copy.length == 1 {
                (copy.immediate_stride, copy.datum_stride) = (immediate_distance, datum_distance);
            }
            let next_distances =
                (copy.immediate_stride * copy.length as isize, copy.datum_stride * copy.length as isize);
            if (immediate_distance, datum_distance) == next_distances {
                copy.length += 1;
                return;
            }
        }
        self.0.push(StridedCopy { first: reference, offset, immediate_stride: 1, datum_stride: 1, length: 1 });
    }

    /// The number of immediates that it writes.
    pub fn reference_count(&self) -> usize {
        self.0.iter().map(|copy| copy.length).sum()
    }

    #[inline(always)]
    pub fn load(&self, data: &[f64], immediates: &mut [f64]) {
        for &StridedCopy { first, offset, immediate_stride, datum_stride, length } in &self.0 {
            let locate = |first: u32, stride: isize, index: usize| (first as isize + stride * index as isize) as usize;
            let locate_pair = |index| {
                (locate(first.immediate_index, immediate_stride, index), locate(first.datum_index, datum_stride, index))
            };
            let is_in_range =
                |(immediate_index, datum_index)| immediate_index < immediates.len() && datum_index < data.len();
            assert!(is_in_range(locate_pair(0)) && is_in_range(locate_pair(length - 1)));
            for (immediate_index, datum_index) in (0..length).map(locate_pair) {
                // SAFETY: both indices are affine in the loop counter, and were checked at its ends.
                unsafe {
                    *immediates.get_unchecked_mut(immediate_index) =
                        data.get_unchecked(datum_index) * first.scale + offset;
                }
            }
        }
    }
}

/// Loads the data that follow a run's into the cache, a few lines before each batch. The next run usually reads them,
/// and a matrix product alone would wait for memory.
pub struct DataPrefetcher {
    next: *const f64,
    remaining_count: usize,
}

impl DataPrefetcher {
    const VALUES_PER_LINE: usize = 8;
    /// About as many as a processor loads at once.
    const LINES_PER_BATCH: usize = 24;

    #[inline(always)]
    pub fn new(data: &[f64]) -> Self {
        Self { next: data.as_ptr_range().end, remaining_count: data.len() / Self::VALUES_PER_LINE }
    }

    #[inline(always)]
    pub fn prefetch_next(&mut self) {
        for _ in 0..self.remaining_count.min(Self::LINES_PER_BATCH) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch is a hint, and is valid at any address.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(self.next.cast());
            }
            (self.next, self.remaining_count) =
                (self.next.wrapping_add(Self::VALUES_PER_LINE), self.remaining_count - 1);
        }
    }
}
