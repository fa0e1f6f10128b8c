package main

import (
	"encoding/json"
	"time"

	"weir"
)

// One step for the processor `script`, such as {"op": "put", "key": "a", "value": 1}.
type step struct {
	Op, Key, End, Name string
	At                 int64
	Value              any
}

const (
	notes  = weir.Store[string, any]("notes")
	prices = weir.Table[string, any]("prices")
)

func emitAll(r *weir.Run, scan weir.Scan[string, any]) {
	entries := [][]any{}
	for key, value := range scan.All() {
		entries = append(entries, []any{key, value})
	}
	r.Emit(weir.Value(entries))
}

func (s step) take(r *weir.Run) error {
	switch s.Op {
	case "put":
		notes.Put(r, s.Key, s.Value)
	case "get":
		note, _ := notes.Get(r, s.Key)
		r.Emit(weir.Value(note))
	case "delete":
		notes.Delete(r, s.Key)
	case "all":
		emitAll(r, notes.Scan(r))
	case "prefix":
		emitAll(r, notes.Scan(r).Prefix(s.Key))
	case "down":
		emitAll(r, notes.Scan(r).From(s.Key).Before(s.End).Descending())
	case "look":
		price, _ := prices.Get(r, s.Key)
		r.Emit(weir.Value(price))
	case "send":
		r.EmitTo(s.Name, weir.Value(s.Value).WithKey(s.Key))
	case "set":
		r.Timer(s.Name).Set(s.At)
	case "set_for":
		r.TimerFor(s.Key, s.Name).Set(s.At)
	case "set_wall_clock":
		r.Timer(s.Name).SetWallClock(s.At)
	case "cancel":
		r.Timer(s.Name).Cancel()
	}
	return act(s.Op)
}

func tick(name string, every time.Duration, wallClock bool, now func(*weir.Run) int64) weir.Schedule {
	return weir.Schedule{Name: name, Every: every, WallClock: wallClock, Run: func(r *weir.Run) error {
		r.EmitTo("ticks", weir.Value(now(r)).WithKey(name))
		return nil
	}}
}

func registerProcessors() {
	weir.Process("old_script", weir.Processor[any]{
		Record: func(r *weir.Run, value any) error {
			notes.Put(r, weir.Key[string](r.Context), value)
			return nil
		},
	})
	weir.Process("renamed_notes", weir.Processor[int64]{
		Record: func(r *weir.Run, number int64) error {
			const notes = weir.Store[string, renamed]("notes")
			key := weir.Key[string](r.Context)
			note, _ := notes.Get(r, key)
			notes.Put(r, key, renamed{note.Total + number, note.Count + 1})
			return nil
		},
	})
	weir.Process("script", weir.Processor[[]step]{
		Version: 1,
		Record: func(r *weir.Run, steps []step) (err error) {
			for index := 0; err == nil && index < len(steps); index++ {
				err = steps[index].take(r)
			}
			return err
		},
		Timer: func(r *weir.Run, name string) error {
			note, _ := notes.Get(r, weir.Key[string](r.Context))
			r.Emit(weir.Value([]any{name, r.Timestamp(), note}))
			return nil
		},
		Schedules: []weir.Schedule{
			tick("minute", time.Minute, false, (*weir.Run).StreamTime),
			tick("hour", time.Hour, true, (*weir.Run).WallTime),
		},
		Migrate: func(version uint32, store string, stored []byte) (any, error) {
			return []any{json.RawMessage(stored), version, store}, nil
		},
	})
}
