"""Decides whether an implementation computes its operation. It rests on four ideas.

1. All that a call does is its answer: outputs, gradients and changed inputs, as named tensors
   (`answer`, `passes`). The calls are made in each way that a model may (`calling`, `guards`).
2. An answer is held to the exact one, from the definition in a higher precision (`reference`). Its
   limits come from rounding (`rules`, `allowance`), and from the errors of computations that are
   known to be honest: the baseline, and the reference on nudged inputs (`floats`, `integers`) or
   with its sums taken term by term (`in_order`).
3. The reference is slow. So an answer is first compared with one that is trusted, and is
   judged only if that leaves doubt (`judge`, `distance`).
4. Whatever else may go wrong is found by changing one thing in a call that has passed (`probes`),
   or in an answer that has passed (`sensitivity`).

`checker` sets the order of it all, for one `case`. Read it first, and then follow one answer:
`judge` cuts a large one into `slices`, a `trial` holds each to the reference's, and `findings`
says where its errors lie.

Beside these, `derived` makes further inputs from a user's own, `answer_cache` finds a kernel that
remembers its answers, and `description` and `failure` give a record's other fields.
"""
