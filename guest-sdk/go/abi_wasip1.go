package trimtab

// The canonical ABI. Go lays a struct out as the ABI does a record, so the types here and those in
// layout_wasip1.go are simply laid over the host's bytes.

import (
	"strings"
	"time"
	"unsafe"
)

type witOption[T any] struct {
	some  bool
	value T
}

type witList[T any] struct{ address, length uint32 }

type witString witList[byte]

// at turns an address outside Go's heap into a pointer.
func at(address uint32) unsafe.Pointer { return unsafe.Add(nil, address) }

// view is valid until the next query.
func (l witList[T]) view() []T { return unsafe.Slice((*T)(at(l.address)), l.length) }

func (s witString) lift() string {
	return strings.Clone(unsafe.String((*byte)(at(s.address)), s.length))
}

func liftList[From, To any](list witList[From], lift func(From) To) []To {
	lifted := make([]To, list.length)
	for i, item := range list.view() {
		lifted[i] = lift(item)
	}
	return lifted
}

func liftOption[From, To any](option witOption[From], lift func(From) To) *To {
	if !option.some {
		return nil
	}
	return new(lift(option.value))
}

func liftTime(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

func liftOptionalTime(millis witOption[int64]) time.Time {
	if !millis.some {
		return time.Time{}
	}
	return liftTime(millis.value)
}

func liftDuration(millis uint32) time.Duration { return time.Duration(millis) * time.Millisecond }

// lent holds what the host reads after an export returns. Being here keeps it off the stack, which
// moves, and from the collector, which does not see an address as a pointer.
var lent []unsafe.Pointer

func lend[T any](value *T) uint32 {
	lent = append(lent, unsafe.Pointer(value))
	return uint32(uintptr(unsafe.Pointer(value)))
}

func lowerSlice[T any](items []T) witList[T] {
	return witList[T]{lend(unsafe.SliceData(items)), uint32(len(items))}
}

func lowerList[From, To any](items []From, lower func(From) To) witList[To] {
	if len(items) == 0 {
		// An empty slice's address need not be aligned.
		return witList[To]{}
	}
	lowered := make([]To, len(items))
	for i, item := range items {
		lowered[i] = lower(item)
	}
	return lowerSlice(lowered)
}

func lowerString(text string) witString { return witString(lowerSlice([]byte(validText(text)))) }

// validText mends a string that was cut within a character: the host traps on invalid UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
