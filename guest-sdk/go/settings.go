package trimtab

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
)

// Seconds is a duration that settings and state hold as a number of seconds, whole or not.
// A plain [time.Duration] would be read as nanoseconds.
type Seconds time.Duration

const maxSeconds = 9e9

// Duration converts it.
func (s Seconds) Duration() time.Duration { return time.Duration(s) }

// MarshalJSON writes a number of seconds.
func (s Seconds) MarshalJSON() ([]byte, error) { return json.Marshal(s.Duration().Seconds()) }

// UnmarshalJSON reads a number of seconds, and refuses a negative one.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var seconds float64
	if json.Unmarshal(data, &seconds) != nil || seconds < 0 || seconds > maxSeconds {
		// The decoder adds the setting's name to this type of error only.
		return &json.UnmarshalTypeError{Value: string(data), Type: reflect.TypeFor[Seconds]()}
	}
	*s = Seconds(math.Round(seconds * float64(time.Second)))
	return nil
}

func readStrictly(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return explain(err)
	}
	return nil
}

// explain rewords a decoding error for an operator, who wrote YAML and has not seen the Go types.
func explain(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	message := fmt.Sprintf("expected %s, found %s", expected(mismatch.Type), mismatch.Value)
	if mismatch.Field != "" {
		message = mismatch.Field + ": " + message
	}
	return errors.New(message)
}

func expected(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Seconds]():
		return "a number of seconds, from 0 to 9e9"
	case kind == reflect.Bool:
		return "true or false"
	case kind >= reflect.Int && kind <= reflect.Uintptr:
		return "a whole number (" + kind.String() + ")"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "a number"
	case kind == reflect.String:
		return "text"
	case kind == reflect.Slice || kind == reflect.Array:
		return "a list"
	case kind == reflect.Struct || kind == reflect.Map:
		return "a map"
	default:
		return t.String()
	}
}
