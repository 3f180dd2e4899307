"""The original's switches. Programs assign to them, but they have no effect."""

allow_fp16 = False
allow_tf32 = False
benchmark = False
hash_rsv_ratio = 2
