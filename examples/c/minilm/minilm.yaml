graphc: 1
doc: A sentence's embedding from all-MiniLM-L6-v2, as a vector of length 1.
imports:
  bert: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
sizes:
  tokens: {max: 512}
inputs:
  ids: i64[tokens]
nodes:
  hidden: >-
    bert(input_ids=ids[None], attention_mask=ones([1, tokens], i64),
         token_type_ids=zeros([1, tokens], i64))
  pooled: mean(hidden[0], axis=0)
outputs:
  embedding: pooled / sqrt(sum(square(pooled)))
