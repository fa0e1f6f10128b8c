package weir

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"strings"
)

type failure struct {
	row     uint32
	message string
}

// A refusal is how this package fails a record from deep within a helper.
type refusal struct{ error }

func fail(cause error) { panic(refusal{cause}) }

// guard turns a panic into an error that names the author's file and line.
func guard(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = fmt.Errorf("%w%s", cause.error, authorsLine())
		case error:
			err = fmt.Errorf("panicked%s: %w", authorsLine(), cause)
		default:
			err = fmt.Errorf("panicked%s: %v", authorsLine(), cause)
		}
		if _, isFile := errors.AsType[*fs.PathError](err); isFile {
			err = fmt.Errorf("%w (a plugin has no files or sockets)", err)
		}
	}()
	return work()
}

// authorsLine finds the innermost caller in the main package, else in any but Go's and this one.
func authorsLine() (place string) {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		at := fmt.Sprintf(" at %s:%d", path.Base(frame.File), frame.Line)
		if strings.HasPrefix(frame.Function, "main.") {
			return at
		}
		// The paths of Go's own packages have no dot before their first slash.
		module, _, hasPath := strings.Cut(frame.Function, "/")
		if place == "" && hasPath && strings.Contains(module, ".") {
			place = at
		}
	}
	return place
}
