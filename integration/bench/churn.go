package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// benchChurn has 1,000 ephemeral agents come and go ten times, under new ids. It compares the end with round four,
// by when retention has begun to drop the first round's records.
func benchChurn(b *bench) {
	const agents, rounds, settled = 1000, 10, 4
	ctx := context.Background()
	config := filepath.Join(b.dir, "master.yaml")
	check(os.WriteFile(config, []byte("{keep_jobs_seconds: 60, keep_audit_bytes: 1000000}"), 0o600))
	f := b.newFleet("--config", config)
	f.addMinions(1)
	terms := &bus.TokenTerms{ID: "r*", Pin: map[string]any{"role": "web"}, Ephemeral: batch.Duration(3 * time.Second)}
	token := must(f.client.NewToken(ctx, bus.TokenRequest{Uses: agents * rounds, Terms: terms}))

	var memory, journal [rounds + 1]float64
	for round := 1; round <= rounds; round++ {
		folder := must(os.MkdirTemp(f.dir, "swarm"))
		cmd := f.command("swarm", "--master", f.address, "--minions", fmt.Sprint(agents),
			"--data-dir", folder, "--prefix", fmt.Sprintf("r%d-", round))
		cmd.Env = append(cmd.Env, "BRINE_TOKEN="+token.Token)
		swarm := f.start(cmd)
		f.awaitUp(1 + agents)
		f.run("-b", "200", "-G", "role:web", "test.ping")
		swarm.kill()
		await("their keys are deleted", func() bool {
			status := must(f.client.Status(ctx))
			return status.MinionsUp+status.MinionsDown == 1
		})
		check(os.RemoveAll(folder))
		memory[round] = f.master().memory("VmRSS")
		journal[round] = f.journalRecords()
	}
	work := fmt.Sprintf("%d ephemeral agents come and go %d times", agents, rounds)
	report(work+": the master's memory", fmt.Sprintf("%.0f MiB", memory[rounds]),
		fmt.Sprintf("after round %d: %.0f MiB", settled, memory[settled]), memory[rounds]/memory[settled], 1.25)
	report(work+": the journal's records", fmt.Sprint(journal[rounds]),
		fmt.Sprintf("after round %d: %.0f", settled, journal[settled]), journal[rounds]/journal[settled], 1.25)
	fmt.Fprintf(os.Stderr, "After each round: MiB %.0f, records %.0f\n", memory[1:], journal[1:])
}

// journalRecords reads the count from a lone master's watermark.
func (f *fleet) journalRecords() float64 {
	data := must(os.ReadFile(filepath.Join(f.dir, "master", "watermark")))
	const chainCount, bulkCount = 8, 24 // Offsets: each stream has its last sequence, and then its count.
	return float64(binary.BigEndian.Uint64(data[chainCount:]) + binary.BigEndian.Uint64(data[bulkCount:]))
}
