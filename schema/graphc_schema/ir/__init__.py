"""The IR, after the model of PopART. Its public face is `graphc.ir`."""
