"""PCAda and EAML: adaptation that is learned by meta-training."""
