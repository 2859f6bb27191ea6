// Package integration tests Brine as it is used: real master, minion and CLI
// processes on loopback, judged by marks that the commands themselves write.
package integration
