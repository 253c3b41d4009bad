"""The text half of `lens-benchmarks`, in the conventions of Twitter-15/17 and SemEval-2014."""
