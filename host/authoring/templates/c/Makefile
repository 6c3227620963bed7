# `trimtab build` builds the policy itself, and writes .trimtab.
.PHONY: test
test:
	$(CC) @compile_flags.txt -g $(CFLAGS) $$(find src .trimtab/c/src -name '*.c') -lm -o .trimtab/test
	.trimtab/test
