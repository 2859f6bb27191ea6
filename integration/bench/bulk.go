package main

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// benchBulk measures the peak memory that large values take, above that of the idle process.
// Each row is a single run on fresh processes, and fails unless the bytes arrive whole.
func benchBulk(b *bench) {
	benchReplies(b, 4, 53<<20/4)
	benchReplies(b, 2000, 53<<20/2000)
	benchOutput(b, "NUL bytes", "head -c 16000000 /dev/zero", `    `+strings.Repeat(`\u0000`, 16_000_000)+"\n")
	line := strings.Repeat("x", 79) + "\n"
	benchOutput(b, "text", "yes "+line[:79]+" | head -c 16000000", strings.Repeat("    "+line, 200_000))
	benchFile(b, 2)
}

// growth returns a function that says how far a process's peak has been above its present RSS, in MiB.
func (p *process) growth() func() float64 {
	idle := p.memory("VmRSS")
	return func() float64 { return p.memory("VmHWM") - idle }
}

func reportGrowth(work string, grown, goal float64, took time.Duration) {
	figure := fmt.Sprintf("%.0f MiB more, in %s", grown, round(took))
	report(work, figure, fmt.Sprintf("%.0f MiB", goal), grown/goal, 1)
}

func (f *fleet) stop() {
	for _, p := range f.daemons {
		p.kill()
	}
	check(os.RemoveAll(f.dir))
}

// peakOf runs a command that must succeed, and returns its peak RSS in MiB.
// It polls, since a child's rusage begins at the peak of its parent.
func peakOf(cmd *exec.Cmd) (peak float64) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	check(cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil {
				panic(fmt.Sprintf("%.200v failed: %.2000s", cmd.Args, &stderr))
			}
			return peak
		case <-time.After(2 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // It may just have ended.
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		_, _ = fmt.Sscan(rest, &kib)
		peak = max(peak, kib/1024)
	}
}

// benchOutput has a command write 16 MB, which the CLI must show as given. The idle CLI follows a command that sleeps.
func benchOutput(b *bench, what, script, shown string) {
	const goal = 4 * 16e6 / (1 << 20)
	f := b.newFleet()
	defer f.stop()
	f.addMinions(1)
	idle := peakOf(f.command("brine", "run", "m01", "cmd.run", "sleep 0.2"))
	minionGrowth := f.daemons[1].growth()
	sum := sha256.New()
	cli := f.command("brine", "run", "m01", "cmd.run", script)
	cli.Stdout = sum
	began := time.Now()
	peak := peakOf(cli)
	took := time.Since(began)
	if [sha256.Size]byte(sum.Sum(nil)) != sha256.Sum256([]byte("m01:\n"+shown)) {
		panic("the CLI has not shown the output whole")
	}
	reportGrowth("16 MB of "+what+" as output: the minion", minionGrowth(), goal, took)
	reportGrowth("16 MB of "+what+" as output: the CLI", peak-idle, goal, took)
}

// benchFile uploads 500 MB of random bytes, and sends them to all minions at once.
func benchFile(b *bench, minions int) {
	f := b.newFleet()
	defer f.stop()
	f.addMinions(minions)
	source := must(os.Create(filepath.Join(f.dir, "source")))
	sent := sha256.New()
	must(io.CopyN(io.MultiWriter(source, sent), rand.Reader, 500e6))
	check(source.Close())
	grown := f.master().growth()
	copied := filepath.Join(f.dir, "copy") // The minions share it, and each checks the hash before it replaces it.
	took := f.run("--file", source.Name(), "*", "cp.get_file", source.Name(), copied)
	file := must(os.Open(copied))
	defer file.Close()
	arrived := sha256.New()
	must(io.Copy(arrived, file))
	if !bytes.Equal(sent.Sum(nil), arrived.Sum(nil)) {
		panic("the file has not arrived whole")
	}
	reportGrowth(fmt.Sprintf("A file of 500 MB through the master, to a fleet of %d", minions), grown(), 100, took.wall)
}
