// Writes Go's own profiles of known work, as protocol buffers and as text.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte
var sink uint64

func mix(value uint64) uint64 {
	for round := 0; round < 100000; round++ {
		value = value*6364136223846793005 + 1
	}
	return value
}

//go:noinline
func hot() {
	for end := time.Now().Add(400 * time.Millisecond); time.Now().Before(end); {
		sink += mix(sink)
	}
}

//go:noinline
func hoard() {
	for count := 0; count < 200; count++ {
		kept = append(kept, make([]byte, 256<<10))
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	pprof.StartCPUProfile(create("cpu.pb.gz"))
	hot()
	pprof.StopCPUProfile()
	hoard()
	runtime.GC()
	pprof.Lookup("heap").WriteTo(create("heap.pb.gz"), 0)
	pprof.Lookup("heap").WriteTo(create("heap.txt"), 1)
	pprof.Lookup("goroutine").WriteTo(create("goroutines.txt"), 1)
}
