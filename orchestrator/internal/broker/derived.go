package broker

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
)

// derive returns a key for one purpose. Every master can work it out, so it is stored nowhere.
func (s *Secret) derive(purpose string) []byte {
	seed, _ := s.master.Seed() // It was made from one.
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

func (s *Secret) sealer() cipher.AEAD {
	block, _ := aes.NewCipher(s.derive("brine secrets")) // Neither fails for a key of this size.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Seal encrypts a job's secrets for the journal. It returns nil for none.
func (s *Secret) Seal(values map[string]string) []byte {
	if len(values) == 0 {
		return nil
	}
	plain, _ := json.Marshal(values)             // Text always encodes.
	return s.sealer().Seal(nil, nil, plain, nil) //nolint:gosec // This AEAD draws its own nonce.
}

// Unseal undoes Seal. It fails for data that is damaged, or that other masters have sealed.
func (s *Secret) Unseal(sealed []byte) (values map[string]string, err error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	plain, err := s.sealer().Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, errors.New("the job's secrets are damaged, or other masters have sealed them; " +
			"submit the job again with its secrets")
	}
	err = json.Unmarshal(plain, &values)
	return values, err
}
