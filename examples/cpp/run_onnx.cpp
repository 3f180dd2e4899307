// Runs a network that strewn.onnx.export saved, on a scan of float32 rows such as KITTI's.
//
//   c++ -std=c++17 run_onnx.cpp -I$ORT/include -L$ORT/lib -Wl,-rpath,$ORT/lib -lonnxruntime -o run_onnx
//   ./run_onnx libstrewn_onnx.so detector.onnx scan.bin [FOLDER]
//
// It prints the start of each output, and writes all their values to FOLDER if that is given.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace fs = std::filesystem;

static std::vector<float> read_scan(const fs::path& path, size_t columns) {
  const auto bytes = fs::file_size(path);
  if (bytes % (columns * sizeof(float)) != 0) {
    throw std::runtime_error(path.string() + " is not rows of " + std::to_string(columns) + " floats");
  }
  std::vector<float> values(bytes / sizeof(float));
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(values.data()), bytes)) {
    throw std::runtime_error("cannot read " + path.string());
  }
  return values;
}

static void report(const std::string& name, const Ort::Value& output, const char* folder) {
  const auto info = output.GetTensorTypeAndShapeInfo();
  const auto shape = info.GetShape();
  std::cout << name << ", shape";
  for (const auto side : shape) std::cout << ' ' << side;
  std::cout << '\n';
  if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) return;

  const float* values = output.GetTensorData<float>();
  const size_t count = info.GetElementCount();
  const size_t width = shape.empty() || count == 0 ? 1 : count / shape[0];
  for (size_t at = 0; at < std::min(count, 5 * width); ++at) {
    std::cout << "  " << values[at] << ((at + 1) % width ? "" : "\n");
  }
  if (folder == nullptr) return;
  std::ofstream file(fs::path(folder) / (name + ".bin"), std::ios::binary);
  if (!file.write(reinterpret_cast<const char*>(values), count * sizeof(float)).flush()) {
    throw std::runtime_error("cannot write to " + std::string(folder));
  }
}

int main(int argc, char** argv) try {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: run_onnx LIBRARY MODEL SCAN [FOLDER]\n";
    return 2;
  }
  Ort::Env environment(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(fs::absolute(argv[1]).c_str());
  options.DisableMemPattern();  // It would keep a plan for each number of points that it meets.
  Ort::Session session(environment, fs::path(argv[2]).c_str(), options);

  auto shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  if (session.GetInputCount() != 1 || shape.size() != 2 || shape[1] < 1) {
    throw std::runtime_error("the model must take one matrix, of points");
  }
  auto points = read_scan(argv[3], shape[1]);
  shape[0] = points.size() / shape[1];
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto input = Ort::Value::CreateTensor(memory, points.data(), points.size(), shape.data(), 2);

  std::vector<std::string> names;
  for (size_t at = 0; at < session.GetOutputCount(); ++at) names.push_back("output_" + std::to_string(at));
  std::vector<const char*> output_names;
  for (const auto& name : names) output_names.push_back(name.c_str());
  const char* input_name = "input_0";

  const auto start = std::chrono::steady_clock::now();
  const auto outputs = session.Run({}, &input_name, &input, 1, output_names.data(), names.size());
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  std::cout << shape[0] << " points in " << time.count() << " ms, on ONNX Runtime "
            << Ort::GetVersionString() << '\n';
  for (size_t at = 0; at < names.size(); ++at) report(names[at], outputs[at], argc == 5 ? argv[4] : nullptr);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
