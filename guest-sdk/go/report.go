package weir

import (
	"fmt"
	"strings"
)

// Levels and instruments are numbered as in wit/plugin.wit.
type line struct {
	level   uint8
	message string
}

type metric struct {
	name       string
	instrument uint8
}

// More lines than the host would take from one call are not worth keeping.
const maxLines = 1000

// What this call has to report. It is not transactional: work that weir repeats reports again.
var (
	lines   []line
	samples = map[metric][]float64{}
)

func logf(level uint8, format string, arguments []any) {
	if len(lines) >= maxLines {
		return
	}
	message := fmt.Sprintf(format, arguments...)
	// The host would take it for the reason of a trap, and not log it.
	if strings.HasPrefix(message, "fatal: ") {
		message = " " + message
	}
	lines = append(lines, line{level, message})
}

// Debugf writes to weir's log.
func Debugf(format string, arguments ...any) { logf(0, format, arguments) }

// Infof writes to weir's log.
func Infof(format string, arguments ...any) { logf(1, format, arguments) }

// Warnf writes to weir's log.
func Warnf(format string, arguments ...any) { logf(2, format, arguments) }

// Errorf writes to weir's log.
func Errorf(format string, arguments ...any) { logf(3, format, arguments) }

func sample(name string, instrument uint8, value float64) {
	samples[metric{name, instrument}] = append(samples[metric{name, instrument}], value)
}

// Count adds to a counter.
func Count(name string, increase uint64) { sample(name, 0, float64(increase)) }

// Gauge sets a gauge.
func Gauge(name string, value float64) { sample(name, 1, value) }

// Observe adds a sample to a histogram.
func Observe(name string, value float64) { sample(name, 2, value) }
