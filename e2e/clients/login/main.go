// Logs in over TLS with franz-go, writes one record and reads it back.
//
//	login BOOTSTRAP TOPIC KEY=VALUE...
//
// The keys are librdkafka's, so that a test gives both clients the same settings. Only token.file, for OAUTHBEARER, is not.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func security(settings map[string]string) ([]kgo.Opt, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(settings["ssl.ca.pem"]))
	if chain, ok := settings["ssl.certificate.pem"]; ok {
		own, err := tls.X509KeyPair([]byte(chain), []byte(settings["ssl.key.pem"]))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{own}
	}
	options := []kgo.Opt{kgo.DialTLSConfig(config)}
	user := scram.Auth{User: settings["sasl.username"], Pass: settings["sasl.password"]}
	switch settings["sasl.mechanism"] {
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: user.User, Pass: user.Pass}.AsMechanism()))
	case "OAUTHBEARER":
		options = append(options, kgo.SASL(oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			token, err := os.ReadFile(settings["token.file"])
			return oauth.Auth{Token: strings.TrimSpace(string(token))}, err
		})))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(user.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(user.AsSha512Mechanism()))
	}
	return options, nil
}

func run(bootstrap, topic string, pairs []string) error {
	settings := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	options, err := security(settings)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(bootstrap, ",")...))...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return err
	}
	written, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("hello")}).First()
	if err != nil {
		return err
	}
	from := map[int32]kgo.Offset{written.Partition: kgo.NewOffset().At(written.Offset)}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: from})
	fetches := client.PollRecords(ctx, 1)
	fetches.EachRecord(func(record *kgo.Record) { fmt.Println(string(record.Value)) })
	return fetches.Err()
}

func main() {
	if err := run(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
