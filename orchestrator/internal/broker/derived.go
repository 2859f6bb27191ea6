package broker

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
)

// derive returns a key for one purpose. Every master can work it out, so it is stored nowhere.
func (a *authority) derive(purpose string) []byte {
	seed, _ := a.master.Seed() // It was made from one.
	mac := hmac.New(sha256.New, seed)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// Invitation returns the secret with which the machine of one id may join.
func (s *Secret) Invitation(id string) string {
	return hex.EncodeToString(s.derive("brine invitation\x00" + id)[:20])
}

// deputy is the key with which a master acts for a user who has come by HTTP. The broker
// gives it that user's subjects and no more, and cuts it off with the user's own.
func (s *Secret) deputy(userKey string) nkeys.KeyPair {
	key, _ := nkeys.FromRawSeed(nkeys.PrefixByteUser, s.derive("brine deputy\x00"+userKey)) // Any 32 bytes will do.
	return key
}

func (s *Secret) deputyKey(userKey string) string {
	public, _ := s.deputy(userKey).PublicKey() // It was made from a seed.
	return public
}

// DeputyProfile returns the profile with which a master acts for a user.
func (s *Secret) DeputyProfile(masters []string, user bus.User) bus.Profile {
	profile := s.Profile(masters)
	seed, _ := s.deputy(cmp.Or(user.Key, s.adminKey)).Seed() // It was made from one.
	profile.User = user.Name
	profile.Key = string(seed)
	profile.OwnEvents = access.User{User: user}.Restricted()
	return profile
}
