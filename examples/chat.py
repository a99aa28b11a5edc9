"""Talks with smollm2.yaml, and shows its words as they come. One session takes every turn.

python examples/chat.py "What is the capital of France?" "And of Italy?"
python examples/chat.py --model build/smollm2-4.gcir       # reads the questions from the terminal
"""

import argparse
import sys
from pathlib import Path

from generate import load_tokenizer

import graphc

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_OF_TURN, END_OF_TURN = 1, 2
UNFINISHED = "\N{REPLACEMENT CHARACTER}"


class Chat:
    def __init__(self, session, context, **sampling):
        self._session, self._context, self._sampling = session, context, sampling
        self._tokenizer = load_tokenizer(MODEL)
        self._held = 0
        """How many tokens the session's cache has."""

    def _after(self, tokens):
        if self._held + len(tokens) > self._context:
            sys.exit(f"\nthe conversation has outgrown the model's {self._context} tokens")
        token = self._session.run({"tokens": tokens, "start": self._held, **self._sampling})[
            "token"
        ]
        self._held += len(tokens)
        return int(token)

    def answer(self, question, most):
        """Gives the text piece by piece. A character may take several tokens."""
        user, line, assistant = (
            self._tokenizer.encode(text).ids for text in (f"user\n{question}", "\n", "assistant\n")
        )
        turn = [START_OF_TURN, *user, END_OF_TURN, *line, START_OF_TURN, *assistant]
        token, waiting = self._after([END_OF_TURN, *line, *turn] if self._held else turn), []
        for _ in range(most):
            if token == END_OF_TURN:
                break
            waiting.append(token)
            if not (text := self._tokenizer.decode(waiting)).endswith(UNFINISHED):
                yield text
                waiting = []
            token = self._after([token])


def main():
    parser = argparse.ArgumentParser(description="Talk with SmolLM2.")
    parser.add_argument("questions", nargs="*", metavar="question", help="or else lines of stdin")
    parser.add_argument("--model", default=Path(__file__).with_name("smollm2.yaml"))
    parser.add_argument("--tokens", type=int, default=256, help="the most in an answer (256)")
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="native")
    args = parser.parse_args()
    try:
        program = graphc.load(args.model)
        context = program.variables["keys"].shape[1]
        with program.session(args.backend) as session:
            chat = Chat(session, context, temperature=args.temperature, seed=args.seed)
            for question in filter(None, map(str.strip, args.questions or sys.stdin)):
                for text in chat.answer(question, args.tokens):
                    print(text, end="", flush=True)
                print(flush=True)
    except graphc.Error as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
