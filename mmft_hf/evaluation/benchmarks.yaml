# What evaluation knows of each benchmark, by the name in its table.
#
# families:  the question types that are reported; the rest count as "others".
# server:    the file that the test server takes for each split.
# figures:   for each of the papers' recipes, its scores `with` some other settings, on a `split` of a `config` (by
#            default any), and as an ensemble of so many `seeds`.

tvqa:
  families: [what, who, where, why, how]
  server: {validation: prediction_val.json, test: prediction_test_public.json}
  figures:
    mmft-tvqa:
      - {split: test, with: {streams: [q, v]}, value: 0.5183, row: "Table 2: Q+V with time spans"}
      - {split: test, value: 0.7289, row: "Table 2: Q+V+S with time spans"}

      - {split: validation, with: {streams: [q]}, value: 0.4764, row: "Table 1: Q"}
      - {split: validation, seeds: 7, with: {streams: [q, v]}, value: 0.5308, row: "Table 1: Q+V with time spans, seven seeds"}
      - {split: validation, seeds: 7, value: 0.7497, row: "Table 1: Q+V+S with time spans, seven seeds"}
      - {split: validation, with: {single_bert: true, streams: [q, v]}, value: 0.4895, row: "Table 1: single BERT, Q+V with time spans"}
      - {split: validation, with: {single_bert: true}, value: 0.7220, row: "Table 1: single BERT, Q+V+S with time spans"}

      - {split: validation, with: {use_time_spans: false, fusion: product, streams: [q, v]}, value: 0.4952, row: "Table 1: simple fusion, Q+V without time spans"}
      - {split: validation, with: {use_time_spans: false, fusion: product, streams: [q, s], max_length: 512}, value: 0.6992, row: "Table 1: simple fusion, Q+S without time spans, 512 tokens"}
      - {split: validation, with: {use_time_spans: false, fusion: product}, value: 0.6555, row: "Table 1: simple fusion, Q+V+S without time spans"}
      - {split: validation, with: {use_time_spans: false, streams: [q, v]}, value: 0.4932, row: "Table 1: Q+V without time spans"}
      - {split: validation, with: {use_time_spans: false, streams: [q, s], max_length: 512}, value: 0.6998, row: "Table 1: Q+S without time spans, 512 tokens"}
      - {split: validation, with: {use_time_spans: false}, value: 0.6610, row: "Table 1: Q+V+S without time spans"}

      - split: validation
        with: {fusion: product, streams: [q, v]}
        value: 0.5065
        row: "Tables 1 and 3: simple fusion, Q+V with time spans"
        by_type: {what: 0.5276, who: 0.4252, where: 0.5236, why: 0.5142, how: 0.4675, others: 0.4161}
      - split: validation
        with: {streams: [q, v]}
        value: 0.5136
        row: "Tables 1 and 3: Q+V with time spans"
        by_type: {what: 0.5297, who: 0.4358, where: 0.5400, why: 0.5300, how: 0.4697, others: 0.4416}
      - {split: validation, with: {fusion: product, streams: [q, s]}, value: 0.7033, row: "Table 1: simple fusion, Q+S with time spans"}
      - {split: validation, with: {streams: [q, s]}, value: 0.7079, row: "Table 1: Q+S with time spans"}

      - {split: validation, with: {fusion: product, streams: [q, v, s, img]}, value: 0.7182, row: "Table 5: simple fusion, Q+V+S +Img"}
      - {split: validation, with: {fusion: product, objective: joint}, value: 0.7182, row: "Table 5: simple fusion, Q+V+S, single loss"}
      - {split: validation, with: {fusion: product, streams: [q, v], shuffle_concepts: true}, value: 0.5032, row: "Section 5: simple fusion, Q+V, shuffled concepts"}
      - {split: validation, with: {freeze_encoders: true}, value: 0.5794, row: "Table 5: Q+V+S, frozen encoders"}
      - {split: validation, with: {fusion_layers: 2, fusion_skip: true}, value: 0.7262, row: "Table 5: Q+V+S, two fusion layers with a skip"}
      - {split: validation, with: {fusion_layers: 2}, value: 0.7261, row: "Table 5: Q+V+S, two fusion layers"}
      - {split: validation, with: {fusion_heads: 1}, value: 0.7266, row: "Table 5: Q+V+S, one fusion head"}
      - split: validation
        with: {fusion: product}
        value: 0.7310
        row: "Tables 1 and 3: simple fusion, Q+V+S with time spans"
        by_type: {what: 0.7152, who: 0.7210, where: 0.6893, why: 0.7699, how: 0.8225, others: 0.8320}
      - split: validation
        value: 0.7355
        row: "Tables 1 and 3: Q+V+S with time spans"
        by_type: {what: 0.7222, who: 0.7239, where: 0.6989, why: 0.7692, how: 0.8174, others: 0.8248}

tgif-qa:
  figures:
    gnnm-tgif-action:
      - {config: action, split: test, value: 0.9011, row: "Table 3: the default model"}
      - {config: action, split: test, with: {first_stage_epochs: 25}, value: 0.8909, row: "Table 3: warm-up alone"}
      - {config: action, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35}, value: 0.9058, row: "Table 3: two stages"}
      - {config: action, split: test, with: {share_modules: true}, value: 0.9077, row: "Table 3: two modules"}
      - {config: action, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 256}, value: 0.9027, row: "Table 3: two stages, d = 256"}
      - {config: action, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 128}, value: 0.9017, row: "Table 3: two stages, d = 128"}
      - {config: action, split: test, with: {hidden_size: 256}, value: 0.9045, row: "Table 3: d = 256"}
      - {config: action, split: test, with: {hidden_size: 128}, value: 0.9063, row: "Table 3: d = 128"}
      - {config: action, split: test, with: {hidden_size: 0}, value: 0.7267, row: "Table 3: d = 0"}
    gnnm-tgif-transition:
      - {config: transition, split: test, value: 0.9371, row: "Table 3: the default model"}
      - {config: transition, split: test, with: {first_stage_epochs: 25}, value: 0.9224, row: "Table 3: warm-up alone"}
      - {config: transition, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35}, value: 0.9317, row: "Table 3: two stages"}
      - {config: transition, split: test, with: {share_modules: true}, value: 0.9314, row: "Table 3: two modules"}
      - {config: transition, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 256}, value: 0.9304, row: "Table 3: two stages, d = 256"}
      - {config: transition, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 128}, value: 0.9334, row: "Table 3: two stages, d = 128"}
      - {config: transition, split: test, with: {hidden_size: 256}, value: 0.9314, row: "Table 3: d = 256"}
      - {config: transition, split: test, with: {hidden_size: 128}, value: 0.9394, row: "Table 3: d = 128"}
      - {config: transition, split: test, with: {hidden_size: 0}, value: 0.7445, row: "Table 3: d = 0"}
    gnnm-tgif-frameqa:
      - {config: frameqa, split: test, value: 0.5605, row: "Table 3: the default model"}
      - {config: frameqa, split: test, with: {first_stage_epochs: 25}, value: 0.3420, row: "Table 3: warm-up alone"}
      - {config: frameqa, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35}, value: 0.5674, row: "Table 3: two stages"}
      - {config: frameqa, split: test, with: {share_modules: true}, value: 0.5663, row: "Table 3: two modules"}
      - {config: frameqa, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 256}, value: 0.5603, row: "Table 3: two stages, d = 256"}
      - {config: frameqa, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 128}, value: 0.5528, row: "Table 3: two stages, d = 128"}
      - {config: frameqa, split: test, with: {hidden_size: 256}, value: 0.5543, row: "Table 3: d = 256"}
      - {config: frameqa, split: test, with: {hidden_size: 128}, value: 0.5329, row: "Table 3: d = 128"}
    gnnm-tgif-count:
      - {config: count, split: test, value: 3.86, row: "Table 3: the default model, counts clamped to 1-10"}
      - {config: count, split: test, with: {first_stage_epochs: 25}, value: 4.45, row: "Table 3: warm-up alone, counts clamped to 1-10"}
      - {config: count, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35}, value: 3.81, row: "Table 3: two stages, counts clamped to 1-10"}
      - {config: count, split: test, with: {share_modules: true}, value: 3.86, row: "Table 3: two modules, counts clamped to 1-10"}
      - {config: count, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 256}, value: 3.82, row: "Table 3: two stages, d = 256, counts clamped to 1-10"}
      - {config: count, split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 128}, value: 3.84, row: "Table 3: two stages, d = 128, counts clamped to 1-10"}
      - {config: count, split: test, with: {hidden_size: 256}, value: 3.84, row: "Table 3: d = 256, counts clamped to 1-10"}
      - {config: count, split: test, with: {hidden_size: 128}, value: 3.89, row: "Table 3: d = 128, counts clamped to 1-10"}

msvd-qa:
  families: [what, who, how, when, where]
  figures:
    gnnm-msvd:
      - {split: test, value: 0.3757, row: "Table 3: the default model"}
      - {split: test, with: {first_stage_epochs: 25}, value: 0.1861, row: "Table 3: warm-up alone"}
      - {split: test, with: {first_stage_epochs: 10, num_train_epochs: 35}, value: 0.3834, row: "Table 3: two stages"}
      - {split: test, with: {share_modules: true}, value: 0.3810, row: "Table 3: two modules"}
      - {split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 256}, value: 0.3790, row: "Table 3: two stages, d = 256"}
      - {split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 128}, value: 0.3755, row: "Table 3: two stages, d = 128"}
      - {split: test, with: {hidden_size: 256}, value: 0.3683, row: "Table 3: d = 256"}
      - {split: test, with: {hidden_size: 128}, value: 0.3536, row: "Table 3: d = 128"}

msrvtt-qa:
  families: [what, who, how, when, where]
  figures:
    gnnm-msrvtt:
      - {split: test, value: 0.3576, row: "Table 3: the default model"}
      - {split: test, with: {first_stage_epochs: 25}, value: 0.1314, row: "Table 3: warm-up alone"}
      - {split: test, with: {first_stage_epochs: 10, num_train_epochs: 35}, value: 0.3608, row: "Table 3: two stages"}
      - {split: test, with: {share_modules: true}, value: 0.3613, row: "Table 3: two modules"}
      - {split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 256}, value: 0.3593, row: "Table 3: two stages, d = 256"}
      - {split: test, with: {first_stage_epochs: 10, num_train_epochs: 35, hidden_size: 128}, value: 0.3577, row: "Table 3: two stages, d = 128"}
      - {split: test, with: {hidden_size: 256}, value: 0.3523, row: "Table 3: d = 256"}
      - {split: test, with: {hidden_size: 128}, value: 0.3431, row: "Table 3: d = 128"}
