package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

type runner struct {
	flags           *specFlags
	path            string
	uploads         []string
	secrets         map[string]string
	inputs          map[string]any
	local           batch.Count
	preview, dryRun bool
	outDir          string
	starter
}

func runCommand() *cobra.Command {
	r := new(runner)
	cmd := &cobra.Command{
		Use:   "run [flags] TARGET FUNCTION [WORD...]",
		Short: "Run a function on the minions that match a target",
		Long: `Run a function on the minions that match a target, a window of them at a time.

The target is a glob of ids unless a flag gives another type. A time is seconds
(5, 0.5) or has a unit (90s, 10m). Ctrl-C cancels the job: no more minions start,
and those that have begun finish. Closing the terminal leaves the job running.

Exit codes: 0 all ok or held; 1 some failed; 2 none matched; 3 some down, timed out
or skipped; 4 canceled; 64 invalid; 69 not submitted; 75 contact lost; 77 not allowed.`,
		Example: `  brine run -b 10% 'web*' cmd.run 'systemctl restart app'
  brine run -C 'G@os:Debian and not db*' cmd.run 'apt-get -qq update' timeout=60
  brine run --preview-target -G role:web
  brine run -b 4 --canary 1 --max-per rack=1 --check 'curl -sf localhost' 'web*' service.restart app
  brine run -f patch.yaml --dry-run
  brine run -f patch.yaml --limit web01
  brine run -f nginx.yaml --test
  brine run -R 'web[01-20]' --exclude G@env:dev test.ping
  brine run --file app.conf 'web*' cp.get_file app.conf /etc/app.conf mode=0640
  brine run --local 20 -b 5 '*' cmd.run 'echo hi from $BRINE_MINION_ID'`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              r.run,
	}
	r.flags = batchFlags(cmd.Flags())
	cmd.Flags().StringVarP(&r.path, "batch-file", "f", "",
		"read the batch from this `file`, or - for stdin; flags override it")
	cmd.Flags().StringArrayVar(&r.uploads, "file", nil,
		"upload this `file` for a call such as cp.get_file, which knows it by its name; may repeat")
	secretFlag(cmd.Flags(), &r.secrets)
	setFlag(cmd, &r.inputs, document.Word)
	cmd.Flags().Func("local", "run on a throwaway master and `N` minions on this machine", parseInto(&r.local))
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false,
		"show who would run, in which stages and under which limits, and run nothing")
	cmd.Flags().BoolVar(&r.preview, "preview-target", false, "list the minions that match, and run nothing")
	cmd.Flags().StringVar(&r.outDir, "out-dir", "", "also write each minion's return to a file in this `folder`")
	r.addFlags(cmd)
	groupFlags(cmd, runHeadings)
	return cmd
}

// spec returns the batch, or all of its faults.
func (r *runner) spec(cmd *cobra.Command, args []string) (spec batch.Spec, file batchFile, err error) {
	var reading, filling error
	switch {
	case r.path != "" && len(args) > 0:
		return spec, file, usage("with -f, the file names the target and the function; "+
			"move %q and what follows it there, or drop -f", args[0])
	case r.path != "":
		file, err = readBatchFile(r.path)
		if err != nil {
			return spec, file, err
		}
		var written writtenBatch
		reading = document.Decode(file.path, file.data, &written)
		if reading != nil && reflect.ValueOf(written).IsZero() {
			return spec, file, file.refuse(reading, nil)
		}
		spec, filling = written.fill(r.inputs)
	case r.inputs != nil:
		return spec, file, usage("--set: only a batch file has inputs; give one with -f")
	case len(args) == 0 || len(args) == 1 && !r.preview:
		return spec, file, usage("a target and a function are needed; " +
			"write them like `brine run '*' test.ping`, or give a batch file with -f")
	default:
		spec.Target = args[:1]
		if len(args) > 1 {
			spec.Fun = args[1]
			spec.Words = args[2:]
		}
	}
	faults := []error{filling, r.flags.apply(&spec)}
	if spec.SecretValues != nil {
		faults = append(faults,
			errors.New("secret_values: a file is no place for them; name them under secrets, and add --secret"))
	}
	spec.SecretValues = nil
	spec.Secrets = slices.AppendSeq(spec.Secrets, maps.Keys(r.secrets))
	slices.Sort(spec.Secrets)
	spec.Secrets = slices.Compact(spec.Secrets)
	if !r.preview {
		faults = append(faults, spec.Validate())
	}
	if len(spec.Calls)+len(spec.OnFailure) > 0 || spec.Cleanup != nil {
		faults = append(faults, checkCalls("", spec))
	}
	if strings.TrimSpace(spec.Target.String()) != "" || r.preview {
		opts := target.Options{Type: spec.TargetType, Delimiter: spec.Delimiter}
		faults = append(faults, target.Check(spec.Target.String(), opts))
	}
	faults = append(faults, checkFilters("limit", spec.Limit, spec.Delimiter))
	faults = append(faults, checkFilters("exclude", spec.Exclude, spec.Delimiter))
	if err := errors.Join(faults...); err != nil || reading != nil {
		return spec, file, file.refuse(reading, errors.Join(err, r.unknownHosts(cmd, spec)))
	}
	return spec, file, nil
}

// unknownHosts adds to a spec's other faults the one that only a master can find, if one answers at once.
func (r *runner) unknownHosts(cmd *cobra.Command, spec batch.Spec) error {
	usesRunOn := false
	for _, call := range spec.AllCalls() {
		usesRunOn = usesRunOn || call.RunOn != ""
	}
	if r.local > 0 || !usesRunOn {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	cmd.SetContext(ctx)
	c, err := connect(cmd)
	if err != nil {
		return nil
	}
	defer c.Close()
	return spec.CheckHosts(func(id string) bool {
		found, err := c.Match(ctx, bus.MatchRequest{Target: batch.Target{id}})
		return err != nil || len(found.Items) > 0
	})
}

func (r *runner) run(cmd *cobra.Command, args []string) error {
	spec, file, err := r.spec(cmd, args)
	if err != nil {
		return err
	}
	uploads, err := openUploads(r.uploads)
	if err != nil {
		return err
	}
	uploads, err = withSources(uploads, spec, filepath.Dir(file.path))
	if err != nil {
		return err
	}
	groupTests(cmd, spec.Test)
	if cmd.Flags().Changed("out-dir") && !r.preview && !r.dryRun {
		r.sink, err = newReturnFiles(r.outDir, r.view().Format, r.async)
		if err != nil {
			return err
		}
	}
	ctx := cmd.Context()
	var c *client.Client
	switch {
	case r.local == 0:
		c, err = connect(cmd)
	case r.async:
		err = usage("with --local the master would be gone before the job ran; drop --async, or use `brine dev`")
	default:
		r.fleeting = true
		var fleet *localFleet
		var stopWatching func()
		ctx, stopWatching = untilOutputCloses(ctx)
		defer stopWatching()
		ctx, fleet, err = startLocal(ctx, int(r.local), "")
		if err == nil {
			defer fleet.stop()
			c = fleet.client
		}
	}
	if err != nil {
		return err
	}
	defer c.Close()
	switch {
	case r.preview:
		err = preview(ctx, c, spec, r.view().Format)
	case r.dryRun:
		err = dryRun(ctx, c, spec, uploads, r.view().Format)
	default:
		err = r.submit(ctx, c, spec, uploads)
	}
	switch {
	case exitCode(err) == exitUsage:
		return file.refuse(nil, err)
	case err != nil && r.local > 0 && (ctx.Err() != nil || exitCode(err) == exitLostContact):
		return exitError{code: exitInterrupted} // The job goes with its master, so there is nothing to advise.
	default:
		return err
	}
}

func matchRequest(spec batch.Spec) bus.MatchRequest {
	return bus.MatchRequest{
		Target:     spec.Target,
		TargetType: spec.TargetType,
		Delimiter:  spec.Delimiter,
		Limit:      spec.Limit,
		Exclude:    spec.Exclude,
	}
}

func preview(ctx context.Context, c *client.Client, spec batch.Spec, format string) error {
	matches, err := c.Match(ctx, matchRequest(spec))
	if err != nil {
		return err
	}
	tellNotices(matches.Notices)
	var rows [][]string
	for _, id := range matches.Items {
		rows = append(rows, []string{"- " + id})
	}
	if err := show(format, matches.Items, rows); err != nil || len(rows) > 0 {
		return err
	}
	asked := append([]string{fmt.Sprintf("%.80q", spec.Target)}, spec.Narrowing()...)
	return exit(exitNoMatch, "no minion matches %s; `brine minions` lists those that are accepted",
		strings.Join(asked, ", "))
}

func dryRun(ctx context.Context, c *client.Client, spec batch.Spec, uploads []upload, format string) error {
	if err := attach(&spec, uploads, identify); err != nil {
		return err
	}
	plan, err := c.Plan(ctx, spec)
	if err != nil {
		return err
	}
	tellNotices(plan.Notices)
	return render.Plan(os.Stdout, spec, plan, format)
}

func (r *runner) submit(ctx context.Context, c *client.Client, spec batch.Spec, uploads []upload) error {
	if err := uploading(ctx, c, func(store storer) error { return attach(&spec, uploads, store) }); err != nil {
		return err
	}
	spec.RequestID = cmp.Or(spec.RequestID, rand.Text())
	spec.SecretValues = r.secrets
	submit := func(ctx context.Context) (bus.RunReply, error) { return c.Submit(ctx, spec) }
	return r.start(ctx, c, spec.RequestID, submit)
}
