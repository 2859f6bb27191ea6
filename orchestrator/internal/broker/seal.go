package broker

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"slices"
)

func (a *authority) sealingKey() []byte { return a.derive("brine secrets") }

func sealer(key []byte) cipher.AEAD {
	block, _ := aes.NewCipher(key) // Neither fails for a key of this size.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (s *Secret) seal(plain []byte) []byte {
	return sealer(s.sealingKey()).Seal(nil, nil, plain, nil) //nolint:gosec // This AEAD draws its own nonce.
}

// open takes what any of the masters' CAs has sealed, and reports whether that one is retired.
// The next CA seals on the masters that have already changed over.
func (s *Secret) open(sealed []byte) (plain []byte, isRetired bool, err error) {
	for _, a := range []*authority{&s.authority, s.next} {
		if a == nil {
			continue
		}
		if plain, err := sealer(a.sealingKey()).Open(nil, nil, sealed, nil); err == nil {
			return plain, false, nil
		}
	}
	for _, r := range slices.Backward(s.retired) {
		if plain, err := sealer(r.sealingKey).Open(nil, nil, sealed, nil); err == nil {
			return plain, true, nil
		}
	}
	return nil, false, errors.New("the job's secrets are damaged, or other masters have sealed them; " +
		"submit the job again with its secrets")
}

// Seal encrypts a job's secrets for the journal. It returns nil for none.
func (s *Secret) Seal(values map[string]string) []byte {
	if len(values) == 0 {
		return nil
	}
	plain, _ := json.Marshal(values) // Text always encodes.
	return s.seal(plain)
}

// Unseal undoes Seal. It fails for data that is damaged, or that other masters have sealed.
func (s *Secret) Unseal(sealed []byte) (values map[string]string, err error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	plain, _, err := s.open(sealed)
	if err == nil {
		err = json.Unmarshal(plain, &values)
	}
	return values, err
}

// Reseal seals again what a retired CA has sealed. For anything else it returns nil.
func (s *Secret) Reseal(sealed []byte) []byte {
	if len(s.retired) == 0 {
		return nil
	}
	if plain, isRetired, _ := s.open(sealed); isRetired {
		return s.seal(plain)
	}
	return nil
}
