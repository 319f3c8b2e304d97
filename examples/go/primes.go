// An expert that splits whole numbers into their prime factors.
package main

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "example.com/expert/gen/expertrouter/v1"
	"example.com/expert/starter"
)

var card = &pb.Card{
	Name:        "primes",
	Description: "Splits whole numbers into their prime factors, and says whether a number is prime.",
	Examples: []string{
		"Factor 360 into primes",
		"Is 7919 a prime number?",
		"What are the prime factors of 1001 and 4096?",
		"Factorise 123,456,789",
	},
	LatencyMs:  50,
	Idempotent: true,
	// The numbers are text, since many readers of JSON round large ones.
	OutputSchema: `{
		"type": "object",
		"additionalProperties": {"type": "array", "items": {"type": "string", "pattern": "^[0-9]+$"}}
	}`,
}

var numbers = regexp.MustCompile(`\d{1,3}(,\d{3})+\b|\d+(\.\d+)?`)

func answer(ctx context.Context, task *pb.ExecuteRequest, say func(string) error) (*pb.Result, error) {
	factorsOf := map[uint64][]string{}
	separator := ""
	for _, written := range numbers.FindAllString(task.Text, -1) {
		number, err := strconv.ParseUint(strings.ReplaceAll(written, ",", ""), 10, 64)
		if err != nil || number < 2 {
			return nil, status.Error(codes.InvalidArgument, "Give whole numbers from 2 up, of up to 19 digits.")
		}
		if factorsOf[number], err = factorise(ctx, number); err != nil {
			return nil, err
		}
		line := fmt.Sprintf("%d = %s", number, strings.Join(factorsOf[number], " × "))
		if len(factorsOf[number]) == 1 {
			line = fmt.Sprintf("%d is prime", number)
		}
		if err := say(separator + line); err != nil {
			return nil, err
		}
		separator = "\n"
	}
	if len(factorsOf) == 0 {
		return &pb.Result{NeedsInput: "Which number shall I factorise?"}, nil
	}
	data, err := json.Marshal(factorsOf)
	return &pb.Result{Data: string(data)}, err
}

// Trial division can take seconds, so it looks now and then whether anybody still waits.
func factorise(ctx context.Context, rest uint64) ([]string, error) {
	var factors []string
	// ProbablyPrime is exact for 64 bits.
	for divisor := uint64(2); !new(big.Int).SetUint64(rest).ProbablyPrime(0); rest /= divisor {
		for ; rest%divisor != 0; divisor++ {
			if divisor%(1<<16) == 0 && ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		factors = append(factors, fmt.Sprint(divisor))
	}
	return append(factors, fmt.Sprint(rest)), nil
}

func main() {
	if err := starter.Serve(card, answer); err != nil {
		log.Fatal(err)
	}
}
