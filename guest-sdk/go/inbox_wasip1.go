package trimtab

// The inbox is where the host writes the context and the answers to queries.
//
// While the host asks for room, a component may call none of its imports. Allocating in Go's heap
// can run the collector, which reads the clock, which is an import. So the inbox lies outside that
// heap, and what arrives is copied out of it.

import (
	"sync"
	"unsafe"
)

const (
	pageBytes = 64 << 10
	// The ABI's widest values have 8 bytes, but the WASI adapter puts its stack here too.
	inboxAlign = 16
)

var inbox struct {
	start, next, end uintptr
	// open is false while the runtime starts, when the adapter takes memory that it keeps.
	open bool
}

func init() { inbox.open = true }

// sbrk is how the runtime itself grows the memory, which it expects nobody else to do.
//
//go:linkname sbrk runtime.sbrk
func sbrk(bytes uintptr) unsafe.Pointer

// While paused, the WASI adapter answers with the last time that it read.
//
//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// The host never resizes: it would only to change a string's encoding, and both sides use UTF-8.
//
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(_, _, _, size uint32) uint32 {
	if !inbox.open {
		return uint32(uintptr(sbrk(uintptr(size))))
	}
	bytes := (uintptr(size) + inboxAlign - 1) &^ (inboxAlign - 1)
	if inbox.next+bytes > inbox.end {
		// Doubling bounds the space left behind in earlier blocks.
		block := (max(bytes, 2*(inbox.end-inbox.start)) + pageBytes - 1) &^ (pageBytes - 1)
		// Calling sbrk may grow the stack, and even that can read the clock.
		pauseClock(true)
		inbox.start = uintptr(sbrk(block))
		pauseClock(false)
		inbox.next, inbox.end = inbox.start, inbox.start+block
	}
	inbox.next += bytes
	return uint32(inbox.next - bytes)
}

// answerArea has room for the largest answer that is not a list. It is not on the stack, which may
// move while the host is writing.
var answerArea [unsafe.Sizeof(witOffer{})/8 + unsafe.Sizeof(witOption[witVerdict]{})/8]uint64

// ask runs a query that writes its answer at the given address, over all earlier answers.
func ask[Answer, Lifted any](query func(answer unsafe.Pointer), lift func(Answer) Lifted) Lifted {
	// Copying out allocates, which may switch to another goroutine with a query of its own.
	asking.Lock()
	defer asking.Unlock()
	inbox.next = inbox.start
	query(unsafe.Pointer(&answerArea))
	return lift(*(*Answer)(unsafe.Pointer(&answerArea)))
}

var asking sync.Mutex

func askList[Item, Lifted any](query func(answer unsafe.Pointer), lift func(Item) Lifted) []Lifted {
	return ask(query, func(list witList[Item]) []Lifted { return liftList(list, lift) })
}
