"""Train a small GPT from scratch on the characters of a text, and let it write.

python examples/char_gpt.py
python examples/char_gpt.py --text book.txt --steps 5000 --width 128 --prompt "Once"
"""

from pathlib import Path

from models.gpt import GPT, Config
from shared import language
from shared.command import BadInput, Parser, bounded, reported
from shared.text import python_reference, read_text

HEADS = 4


@reported()
def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--text", type=Path, metavar="FILE", help="default: Python's language reference")
    parser.option("--window", 64, "characters of context", type=bounded(1))
    parser.option("--width", 64, f"of the model, a multiple of its {HEADS} heads", type=bounded(HEADS))
    parser.option("--layers", 3, "of the model", type=bounded(1))
    language.add_options(parser, steps=1000, batch=16, rate=5e-3, prompt="", length=400)
    args = parser.start()
    if args.width % HEADS:
        parser.error(f"--width must be a multiple of {HEADS}, got {args.width}")

    text = read_text(args.text) if args.text else python_reference()
    if not text:
        raise BadInput(f"{args.text} is empty")
    alphabet = sorted(set(text))
    if unknown := set(args.prompt).difference(alphabet):
        raise BadInput(f"--prompt has characters that the text lacks: {sorted(unknown)}")
    code = {character: index for index, character in enumerate(alphabet)}

    model = GPT(Config(len(alphabet), args.window, args.width, args.layers, HEADS, dropout=0.0)).to(args.device)
    size = sum(parameter.numel() for parameter in model.parameters())
    print(f"{len(text):,} characters of {len(alphabet)} kinds, {size:,} parameters")
    language.train(model, [code[each] for each in text], args.window, args.steps, args.batch, args.rate)

    prompt = [code[each] for each in args.prompt or text[0]]
    print("".join(alphabet[token] for token in language.continued(model, prompt, args.length, args.temperature)))


if __name__ == "__main__":
    main()
