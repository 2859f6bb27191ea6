package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A process runs until it is killed or its suite ends.
type process struct{ *exec.Cmd }

func (b *bench) start(cmd *exec.Cmd) *process {
	cmd.SysProcAttr = dieWithParent()
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	check(cmd.Start())
	b.processes = append(b.processes, &process{cmd})
	return b.processes[len(b.processes)-1]
}

func (p *process) signal(s syscall.Signal) { _ = p.Process.Signal(s) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	_ = p.Wait()
}

func (b *bench) killAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.processes {
		p.signal(syscall.SIGKILL)
	}
}

func (b *bench) stopAll() {
	b.killAll()
	for _, p := range b.processes {
		p.kill()
	}
	_ = os.RemoveAll(b.dir)
}

// cpuOf is what some processes and their children have used, whether those still run or have been waited for.
func cpuOf(processes []*process) (total time.Duration) {
	for _, p := range processes {
		total += cpuOfPID(p.Process.Pid)
	}
	for _, child := range childrenOf(processes) {
		total += cpuOfPID(child)
	}
	return total
}

func (p *process) cpu() time.Duration { return cpuOfPID(p.Process.Pid) }

// cpuOfPID is zero for a process that has just gone.
func cpuOfPID(pid int) time.Duration {
	var own unix.Timespec
	clockErr := unix.ClockGettime(int32(^pid<<3|2), &own) //nolint:gosec // As clock_getcpuclockid(3) does it.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if clockErr != nil || err != nil {
		return 0
	}
	var user, system int64 // In ticks.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))
	must(fmt.Sscan(strings.Join(fields[14:16], " "), &user, &system))
	return time.Duration(own.Nano()) + time.Duration(user+system)*10*time.Millisecond
}

// childrenOf returns the ids of some processes' own, such as the supervisors that stand by.
func childrenOf(parents []*process) (pids []int) {
	for _, entry := range must(os.ReadDir("/proc")) {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || len(parents) == 0 {
			continue
		}
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // It may have ended.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		isParent := func(p *process) bool { return len(fields) > 1 && fields[1] == strconv.Itoa(p.Process.Pid) }
		if slices.ContainsFunc(parents, isParent) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// memory returns a field of its status, such as VmRSS, in MiB.
func (p *process) memory(field string) (mib float64) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid)))), field+":")
	must(fmt.Sscan(rest, &mib))
	return mib / 1024
}

var lastPort = 10_000

// freeAddress is below the ephemeral ports, which a large fleet would take from a master that restarts.
func freeAddress() string {
	for {
		lastPort++
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lastPort))
		if err == nil && listener.Close() == nil {
			return listener.Addr().String()
		}
	}
}

// finish runs a command that must succeed.
func finish(cmd *exec.Cmd) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if cmd.Run() != nil {
		panic(fmt.Sprintf("%.200v failed: %.2000s", cmd.Args, &stderr))
	}
}
