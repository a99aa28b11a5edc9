"""Continues prompts with distilgpt2.yaml. One session takes them all, whatever their lengths.

python examples/generate.py "My favourite thing about compilers is" "Once upon a time" --tokens 10
"""

import argparse
import sys
from pathlib import Path

import graphc

SPEC = Path(__file__).with_name("distilgpt2.yaml")
MODEL = "distilbert/distilgpt2"
MOST_POSITIONS = 1024
END_OF_TEXT = 50256


def load_tokenizer(model):
    try:
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer
    except ImportError as error:
        sys.exit(f"{error.name} is missing: run `pip install tokenizers huggingface_hub`")
    try:
        tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    except Exception as error:  # the Hub's client lets its HTTP library's errors through
        sys.exit(f"cannot load the tokenizer of {model}: {error}")
    # From version 1 of the package on, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def continuation(session, prompt):
    tokens = session.run({"prompt": prompt})["tokens"].tolist()
    # The spec always makes all its tokens. What follows an end of text is another document.
    return tokens[: tokens.index(END_OF_TEXT)] if END_OF_TEXT in tokens else tokens


def main():
    parser = argparse.ArgumentParser(description="Continue prompts with DistilGPT2.")
    parser.add_argument("prompts", nargs="+", metavar="prompt")
    parser.add_argument("--tokens", type=int, default=16, help="the most tokens to add (16)")
    args = parser.parse_args()
    if not all(args.prompts):
        parser.error("the prompt is empty")
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")

    tokenizer = load_tokenizer(MODEL)
    prompts = [tokenizer.encode(text).ids for text in args.prompts]
    if max(map(len, prompts)) + args.tokens > MOST_POSITIONS:
        parser.error(f"a prompt and the new tokens together must fit in {MOST_POSITIONS} tokens")
    try:
        with graphc.load(SPEC, params={"new_tokens": args.tokens}).session() as session:
            for text, prompt in zip(args.prompts, prompts, strict=True):
                print(text + tokenizer.decode(continuation(session, prompt)))
    except graphc.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
