package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// The bounds on growth in a soak.
const (
	// Roles and minions move between masters, so memory is held against the largest master at the start.
	memoryGrowth = 1.5
	// Descriptors are summed for the same reason. A round of ephemeral agents may be there or not.
	moreDescriptors = 2 * soakVisitors
	diskGrowth      = 1.5
	// diskSlack is two of the store's blocks, in MiB, since it frees space a block at a time.
	diskSlack = 16
)

// A usage is what one master holds. Its sizes are in MiB.
type usage struct {
	uptime       time.Duration
	memory, disk float64
	descriptors  int
	leads        bool
}

func (u usage) String() string {
	role := "follows"
	if u.leads {
		role = "leads"
	}
	const text = "up %s, %s, %.0f MiB RSS, %d descriptors, %.1f MiB on disk"
	return fmt.Sprintf(text, u.uptime, role, u.memory, u.descriptors, u.disk)
}

func (s *soak) usage() (all []usage) {
	leader := s.status().Leader
	for i, m := range s.masters {
		all = append(all, usage{
			uptime:      time.Since(s.startedAt[i]).Round(time.Second),
			memory:      m.master().memory("VmRSS"),
			disk:        folderSize(filepath.Join(m.dir, "master")),
			descriptors: len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.master().Process.Pid)))),
			leads:       leader == fmt.Sprint(i),
		})
	}
	return all
}

// folderSize passes over the files that go while it counts.
func folderSize(folder string) (mib float64) {
	check(filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			mib += float64(info.Size()) / (1 << 20)
		}
		return nil
	}))
	return mib
}

func (s *soak) judgeGrowth(start, end []usage) {
	if start == nil {
		s.expect(false, "it was too short to warm up")
		return
	}
	var largest float64
	var before, after int
	for i := range start {
		largest = max(largest, start[i].memory)
		before += start[i].descriptors
		after += end[i].descriptors
	}
	for i := range end {
		name := fmt.Sprint("Master ", i)
		if i == s.survivor {
			name += ", which is never killed,"
		}
		report(name+" at the end; the ratio is of its RSS to the largest at the start", end[i].String(),
			"at the start: "+start[i].String(), end[i].memory/largest, memoryGrowth)
		s.expect(end[i].memory <= largest*memoryGrowth, "the memory of master %d has grown past its bound", i)
		s.expect(end[i].disk <= start[i].disk*diskGrowth+diskSlack, "the disk of master %d has grown past its bound", i)
	}
	report("The descriptors of all three at the end", fmt.Sprint(after),
		fmt.Sprintf("at the start: %d, and %d more are allowed", before, moreDescriptors),
		float64(after)/float64(before+moreDescriptors), 1)
	s.expect(after <= before+moreDescriptors, "the descriptors have grown past their bound")
}
