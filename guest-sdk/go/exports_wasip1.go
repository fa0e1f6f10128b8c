//lint:file-ignore U1000 The host calls these functions.

package weir

// Up to 16 arguments come as numbers, and more as the address of a record that holds them.

func flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1 uint32) *call {
	return witBatch{witColumn{list{k0, k1}, list{k2, k3}}, witColumn{list{v0, v1}, list{v2, v3}}, list{t0, t1}}.call()
}

func serveCells(using uint32, c *call) uint32 {
	return serve(func() witChecked[witColumn] { return lendCells(nodes[using].cells(c)) })
}

func serveNumbers(using uint32, c *call, partitions uint32) uint32 {
	return serve(func() witChecked[list] { return lendNumbers(nodes[using].numbers(c, partitions)) })
}

//go:wasmexport weir:plugin/setup@1.0.0#describe
func exportedDescribe() uint32 {
	type witDefinition struct {
		name, kind, traits list
		version            uint32
	}
	type manifest struct {
		sdk, definitions list
		settingsSchema   witOption[list]
	}
	return serve(func() manifest {
		return manifest{lendText("go"), lendEach(definitions, func(d *definition) witDefinition {
			return witDefinition{lendText(d.name), lendText(d.kind), lendEach(d.traits, lendText), d.version}
		}), witOption[list]{}}
	})
}

//go:wasmexport weir:plugin/setup@1.0.0#bind
func exportedBind(n0, n1, s0, s1, d0, d1 uint32) uint32 {
	type witSchedule struct {
		name       list
		intervalMs uint64
		wallClock  bool
	}
	// A result: 0, the handle and the schedules; or 1 and a message.
	return serve(func() [4]uint32 {
		handle, err := bind(string(view[byte](list{n0, n1})), view[byte](list{s0, s1}), view[byte](list{d0, d1}))
		if err != nil {
			message := lendText(err.Error())
			return [4]uint32{1, message.address, message.length}
		}
		schedules := lendEach(nodes[handle].function.schedules, func(s Schedule) witSchedule {
			return witSchedule{lendText(s.Name), uint64(s.Every.Milliseconds()), s.WallClock}
		})
		return [4]uint32{0, handle, schedules.address, schedules.length}
	})
}

//go:wasmexport weir:plugin/stateless@1.0.0#filter
func exportedFilter(using, k0, k1, k2, k3, v0, v1, v2, v3, t0, t1 uint32) uint32 {
	return serve(func() witChecked[list] {
		return lendNumbers(nodes[using].filter(flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1)))
	})
}

//go:wasmexport weir:plugin/stateless@1.0.0#map-values
func exportedMapValues(using, k0, k1, k2, k3, v0, v1, v2, v3, t0, t1 uint32) uint32 {
	return serveCells(using, flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1))
}

//go:wasmexport weir:plugin/stateless@1.0.0#select-key
func exportedSelectKey(using, k0, k1, k2, k3, v0, v1, v2, v3, t0, t1 uint32) uint32 {
	return serveCells(using, flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1))
}

//go:wasmexport weir:plugin/stateless@1.0.0#branch
func exportedBranch(using, k0, k1, k2, k3, v0, v1, v2, v3, t0, t1 uint32) uint32 {
	return serveNumbers(using, flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1), 0)
}

//go:wasmexport weir:plugin/stateless@1.0.0#select-timestamp
func exportedSelectTimestamp(using, k0, k1, k2, k3, v0, v1, v2, v3, t0, t1 uint32) uint32 {
	return serveNumbers(using, flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1), 0)
}

//go:wasmexport weir:plugin/stateless@1.0.0#select-partition
func exportedSelectPartition(using, k0, k1, k2, k3, v0, v1, v2, v3, t0, t1, partitions uint32) uint32 {
	return serveNumbers(using, flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1), partitions)
}

//go:wasmexport weir:plugin/stateless@1.0.0#flat-map
func exportedFlatMap(using, k0, k1, k2, k3, v0, v1, v2, v3, t0, t1 uint32) uint32 {
	return serve(func() witChecked[witOutput] {
		rows, failures := nodes[using].flatMap(flatCall(k0, k1, k2, k3, v0, v1, v2, v3, t0, t1))
		return witChecked[witOutput]{rows.lend(), lendEach(failures, failure.lend)}
	})
}

//go:wasmexport weir:plugin/stateless@1.0.0#join
func exportedJoin(arguments uint32) uint32 {
	in := at[struct {
		using         uint32
		left          witBatch
		right         witColumn
		lefts, rights list
	}](arguments)
	return serve(func() witChecked[witColumn] {
		return lendCells(nodes[in.using].join(in.left.call(), in.right.view(), view[int32](in.lefts), view[int32](in.rights)))
	})
}

//go:wasmexport weir:plugin/aggregator@1.0.0#fold
func exportedFold(arguments uint32) uint32 {
	in := at[struct {
		rows                          witBatch
		stored                        witColumn
		handles, ops, slots, operands list
	}](arguments)
	type witFolded struct {
		states, results witColumn
		emptied         list
		failure         witOption[witFailure]
	}
	return serve(func() witFolded {
		steps := plan{view[uint32](in.handles), view[uint32](in.slots), view[uint32](in.operands), view[uint8](in.ops)}
		result := fold(in.rows.call(), in.stored.view(), steps)
		var failed witOption[witFailure]
		if result.failure != nil {
			failed = witOption[witFailure]{true, result.failure.lend()}
		}
		return witFolded{result.states.lend(), result.results.lend(), lend(result.emptied), failed}
	})
}

//go:wasmexport weir:plugin/aggregator@1.0.0#migrate
func exportedMigrate(using, version, _, _, _, _, s0, s1, s2, s3 uint32) uint32 {
	return serve(func() witChecked[witColumn] {
		return lendCells(nodes[using].migrate(version, witColumn{list{s0, s1}, list{s2, s3}}.view()))
	})
}

//go:wasmexport weir:plugin/processor@1.0.0#process
func exportedProcess(arguments uint32) uint32 {
	in := at[struct {
		using, _            uint32
		kinds               list
		rows                witBatch
		streamTimes, fences list
		wallTime            int64
	}](arguments)
	type witTimers struct {
		events, ops list
		keys, names witColumn
		at          list
	}
	type witEffects struct {
		done    uint32
		failure witOption[list]
		output  witOutput
		unsent  witWrites
		timers  witTimers
	}
	return serve(func() witEffects {
		input := events{view[uint8](in.kinds), view[int64](in.streamTimes), view[int64](in.fences), in.wallTime}
		result := nodes[in.using].process(in.rows.call(), input)
		var failed witOption[list]
		if result.failure != nil {
			failed = witOption[list]{true, lendText(result.failure.Error())}
		}
		set := result.timers
		timers := witTimers{lend(set.events), lend(set.ops), set.keys.lend(), set.names.lend(), lend(set.at)}
		return witEffects{result.done, failed, result.output.lend(), result.unsent.lend(), timers}
	})
}
