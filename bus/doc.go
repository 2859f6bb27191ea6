// Package bus is what Brine's processes say to each other over NATS, and how
// they stay connected: subjects, messages, events, the API's types, the
// redialling [Link] and the shared [Channel].
//
// Who sent a message is read from its subject, which the server has checked
// against the sender's key, and never from its payload. Programs that only
// drive a master want package client.
//
// The files are grouped by prefix: api_*.go has the requests and replies of the API, wire_*.go the subjects,
// messages and events with their encoding, and conn_*.go the connection to the masters.
package bus
