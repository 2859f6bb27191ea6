package process

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

// BecomeWorker does nothing unless this program was started under a worker's name. It then reads an order from stdin,
// and exits with the status of work. TERM ends work's context.
//
// A package calls it in init, as the supervisor takes over there, so that programs that embed a minion need no hook.
func BecomeWorker[Order any](name string, work func(context.Context, Order) (status int)) {
	if len(os.Args) != 1 || os.Args[0] != name {
		return
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP) // Until the exit.
	var order Order
	if err := json.NewDecoder(os.Stdin).Decode(&order); err != nil {
		fmt.Println("cannot read the order:", err)
		syscall.Exit(1)
	}
	syscall.Exit(work(ctx, order))
}

// WriteNote leaves a value in a command's folder, for whichever agent sees the command end.
func WriteNote[T any](dir, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), data, 0o600)
}

// ReadNote returns what [WriteNote] has left.
func ReadNote[T any](dir, name string) (value T, err error) {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(data, &value)
	return value, err
}
