"""Continues a prompt with distilgpt2.yaml.

python examples/generate.py "My favourite thing about compilers is" --tokens 10
"""

import argparse
import sys
from pathlib import Path

import graphc

SPEC = Path(__file__).with_name("distilgpt2.yaml")
MODEL = "distilbert/distilgpt2"
MOST_POSITIONS = 1024
END_OF_TEXT = 50256


def load_tokenizer():
    try:
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer
    except ImportError as error:
        sys.exit(f"{error.name} is missing: run `pip install tokenizers huggingface_hub`")
    try:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    except Exception as error:  # the Hub's client lets its HTTP library's errors through
        sys.exit(f"cannot load the tokenizer of {MODEL}: {error}")
    # From version 1 of the package on, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def main():
    parser = argparse.ArgumentParser(description="Continue a prompt with DistilGPT2.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=16, help="the most tokens to add (16)")
    args = parser.parse_args()
    if not args.prompt:
        parser.error("the prompt is empty")
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")

    tokenizer = load_tokenizer()
    prompt = tokenizer.encode(args.prompt).ids
    if len(prompt) + args.tokens > MOST_POSITIONS:
        parser.error(f"the prompt and the new tokens together must fit in {MOST_POSITIONS} tokens")
    try:
        program = graphc.load(SPEC, params={"n": len(prompt), "new_tokens": args.tokens})
        tokens = program.run({"prompt": prompt})["tokens"].tolist()
    except graphc.Error as error:
        sys.exit(str(error))

    # The spec always makes all its tokens. What follows an end of text is another document.
    if END_OF_TEXT in tokens:
        tokens = tokens[: tokens.index(END_OF_TEXT)]
    print(args.prompt + tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
