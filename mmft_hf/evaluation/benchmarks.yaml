# What evaluation knows of each benchmark, by the name in its table.
#
# families:  the question types that are reported; the rest count as "others".
# server:    the file that the test server takes for each split.
# figures:   for each model type, the paper's scores. The first row stands beside ours whose `config` (by default any)
#            and `split` match, and whose `when` holds of the model's config, its processor and `ensemble`.

tvqa:
  families: [what, who, where, why, how]
  server: {validation: prediction_val.json, test: prediction_test_public.json}
  figures:
    mmft-bert:
      - {split: test, when: {streams: [q, v]}, value: 0.5183, row: "Table 2: Q+V with time spans"}
      - {split: test, value: 0.7289, row: "Table 2: Q+V+S with time spans"}

      - {split: validation, when: {streams: [q]}, value: 0.4764, row: "Table 1: Q"}
      - {split: validation, when: {ensemble: true, streams: [q, v]}, value: 0.5308, row: "Table 1: Q+V with time spans, seven seeds"}
      - {split: validation, when: {ensemble: true, streams: [q, v, s]}, value: 0.7497, row: "Table 1: Q+V+S with time spans, seven seeds"}
      - {split: validation, when: {single_bert: true, streams: [q, v]}, value: 0.4895, row: "Table 1: single BERT, Q+V with time spans"}
      - {split: validation, when: {single_bert: true}, value: 0.7220, row: "Table 1: single BERT, Q+V+S with time spans"}

      - {split: validation, when: {use_time_spans: false, fusion: product, streams: [q, v]}, value: 0.4952, row: "Table 1: simple fusion, Q+V without time spans"}
      - {split: validation, when: {use_time_spans: false, fusion: product, streams: [q, s]}, value: 0.6992, row: "Table 1: simple fusion, Q+S without time spans, 512 tokens"}
      - {split: validation, when: {use_time_spans: false, fusion: product}, value: 0.6555, row: "Table 1: simple fusion, Q+V+S without time spans"}
      - {split: validation, when: {use_time_spans: false, streams: [q, v]}, value: 0.4932, row: "Table 1: Q+V without time spans"}
      - {split: validation, when: {use_time_spans: false, streams: [q, s]}, value: 0.6998, row: "Table 1: Q+S without time spans, 512 tokens"}
      - {split: validation, when: {use_time_spans: false}, value: 0.6610, row: "Table 1: Q+V+S without time spans"}

      - split: validation
        when: {fusion: product, streams: [q, v]}
        value: 0.5065
        row: "Tables 1 and 3: simple fusion, Q+V with time spans"
        by_type: {what: 0.5276, who: 0.4252, where: 0.5236, why: 0.5142, how: 0.4675, others: 0.4161}
      - split: validation
        when: {streams: [q, v]}
        value: 0.5136
        row: "Tables 1 and 3: Q+V with time spans"
        by_type: {what: 0.5297, who: 0.4358, where: 0.5400, why: 0.5300, how: 0.4697, others: 0.4416}
      - {split: validation, when: {fusion: product, streams: [q, s]}, value: 0.7033, row: "Table 1: simple fusion, Q+S with time spans"}
      - {split: validation, when: {streams: [q, s]}, value: 0.7079, row: "Table 1: Q+S with time spans"}

      - {split: validation, when: {streams: [q, v, s, img]}, value: 0.7182, row: "Table 5: simple fusion, Q+V+S +Img"}
      - {split: validation, when: {fusion: product, objective: joint}, value: 0.7182, row: "Table 5: simple fusion, Q+V+S, single loss"}
      - {split: validation, when: {freeze_encoders: true}, value: 0.5794, row: "Table 5: Q+V+S, frozen encoders"}
      - {split: validation, when: {fusion_layers: 2, fusion_skip: true}, value: 0.7262, row: "Table 5: Q+V+S, two fusion layers with a skip"}
      - {split: validation, when: {fusion_layers: 2}, value: 0.7261, row: "Table 5: Q+V+S, two fusion layers"}
      - {split: validation, when: {fusion: transformer, fusion_heads: 1}, value: 0.7266, row: "Table 5: Q+V+S, one fusion head"}
      - split: validation
        when: {fusion: product}
        value: 0.7310
        row: "Tables 1 and 3: simple fusion, Q+V+S with time spans"
        by_type: {what: 0.7152, who: 0.7210, where: 0.6893, why: 0.7699, how: 0.8225, others: 0.8320}
      - split: validation
        value: 0.7355
        row: "Tables 1 and 3: Q+V+S with time spans"
        by_type: {what: 0.7222, who: 0.7239, where: 0.6989, why: 0.7692, how: 0.8174, others: 0.8248}

tgif-qa:
  figures:
    gnnm-vqa:
      - {config: action, split: test, when: {hidden_size: 0}, value: 0.7267, row: "Table 3: d = 0"}
      - {config: transition, split: test, when: {hidden_size: 0}, value: 0.7445, row: "Table 3: d = 0"}
      - {config: action, split: test, value: 0.9011, row: "Table 3: the default model (Table 1 has 90.8)"}
      - {config: transition, split: test, value: 0.9371, row: "Table 3: the default model (Table 1 has 93.9)"}
      - {config: frameqa, split: test, value: 0.5605, row: "Table 3: the default model (Table 1 has 56.7)"}
      - {config: count, split: test, value: 3.86, row: "Table 3: the default model, counts clamped to 1-10 (Table 1 has 3.81)"}

msvd-qa:
  families: [what, who, how, when, where]
  figures:
    gnnm-vqa:
      - {split: test, value: 0.3757, row: "Table 3: the default model (Table 2 has 38.3)"}

msrvtt-qa:
  families: [what, who, how, when, where]
  figures:
    gnnm-vqa:
      - {split: test, value: 0.3576, row: "Table 3: the default model (Table 2 has 36.1)"}
