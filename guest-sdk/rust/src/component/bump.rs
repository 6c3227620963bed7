//! An allocator that never frees, for instances that live for one short call.

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32::{memory_grow, memory_size};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const PAGE: usize = 64 * 1024;

unsafe extern "C" {
    /// Placed by the linker after the stack and the static data.
    static __heap_base: u8;
}

/// A policy has one thread: the atomic is only a `Sync` cell, and compiles to plain loads.
struct Bump {
    used: AtomicUsize,
}

#[global_allocator]
static ALLOCATOR: Bump = Bump { used: AtomicUsize::new(0) };

fn heap_base() -> usize {
    (&raw const __heap_base).expose_provenance()
}

impl Bump {
    fn next(&self) -> usize {
        heap_base() + self.used.load(Relaxed)
    }

    /// Makes `size` bytes at `start` the last block, growing the memory to hold it.
    fn claim(&self, start: usize, size: usize) -> Option<*mut u8> {
        let end = start.checked_add(size)?;
        let pages = end / PAGE + 1;
        if pages > memory_size(0) && memory_grow(0, pages - memory_size(0)) == usize::MAX {
            return None;
        }
        self.used.store(end - heap_base(), Relaxed);
        Some(ptr::with_exposed_provenance_mut(start))
    }
}

// SAFETY: blocks are aligned, lie within the memory, and never overlap, since each new one
// starts at or after the end of the last.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mask = layout.align() - 1;
        let padded = self.next().checked_add(mask);
        let block = padded.and_then(|padded| self.claim(padded & !mask, layout.size()));
        block.unwrap_or(ptr::null_mut())
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if size <= layout.size() {
            return old;
        }
        if old.addr() + layout.size() == self.next() {
            return self.claim(old.addr(), size).unwrap_or(ptr::null_mut());
        }
        // SAFETY: the caller promises a size that fits the alignment, and `new` is a larger,
        // separate block.
        unsafe {
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                ptr::copy_nonoverlapping(old, new, layout.size());
            }
            new
        }
    }
}
