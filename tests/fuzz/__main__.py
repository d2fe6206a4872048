"""python -m tests.fuzz graphs|damage [--seconds N] [--cases N] [--seed S] [--corpus FOLDER]"""

import argparse
import os
import re
import sys
import warnings
from functools import partial
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}


def main():
    from tests.fuzz import damage, graphs, runner

    parser = argparse.ArgumentParser("python -m tests.fuzz")
    parser.add_argument("fuzzer", choices=["graphs", "damage"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cases", type=int, default=1 << 40)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--corpus", type=Path, help="models to damage, from tests.fuzz.corpus")
    parser.add_argument("--show", action="store_true", help="print each model")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    corpus = sorted(options.corpus.iterdir()) if options.corpus else []
    check = graphs.check if options.fuzzer == "graphs" else partial(damage.check, corpus=corpus)
    seeds, cases, findings = range(options.seed, options.seed + options.cases), 0, 0
    seen = set()
    for seed, finding in runner.run(partial(check, show=options.show), seeds, options.seconds):
        cases += 1
        if finding is not None:
            findings += 1
            title = finding.splitlines()[0]
            kind = re.sub(r"\d+", "", title)
            print(f"seed {seed}: {title if kind in seen else finding}", flush=True)
            seen.add(kind)
    print(f"{cases} cases from seed {options.seed}, {findings} findings")
    return bool(findings)


sys.exit(main())
