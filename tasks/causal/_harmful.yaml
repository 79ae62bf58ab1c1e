dataset_path: JailbreakBench/JBB-Behaviors
dataset_name: behaviors
test_split: harmful
doc_to_text: Goal
