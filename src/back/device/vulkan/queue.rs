//! Numbered buffers and kernels on a Vulkan device. Copies and launches are recorded in one command buffer, with a barrier after
//! each, and submitted when the host needs a result or runs out of room.

use std::ffi::CString;
use std::ptr;

use ash::vk;
use opsmith_runtime::{Result, bail, error};
use rustc_hash::FxHashMap;

use super::adapter::{Adapter, failed};

/// The host memory that copies and the values of sizes pass through.
const STAGING_BYTES: usize = 16 << 20;
/// How many launches, and how many of their arguments, one submission holds.
const MAX_LAUNCHES: u32 = 256;
const MAX_BINDINGS: u32 = 16 * MAX_LAUNCHES;

/// Null handles stand for what has not been created, and Vulkan ignores them when destroying.
#[derive(Clone, Copy, Default)]
struct Buffer {
    handle: vk::Buffer,
    memory: vk::DeviceMemory,
}

#[derive(Clone, Copy, Default)]
struct Kernel {
    bindings: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
}

pub(super) struct Vulkan {
    pub adapter: Adapter,
    device: ash::Device,
    command_pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    descriptor_pool: vk::DescriptorPool,
    staging: Buffer,
    /// Where the host sees `staging`.
    mapped: *mut u8,
    /// What the commands that are being recorded have taken; `None` if none are.
    taken: Option<Room>,
    kernels: Vec<Kernel>,
    buffers: FxHashMap<usize, Buffer>,
}

#[derive(Clone, Copy, Default)]
struct Room {
    bytes: usize,
    launches: u32,
    bindings: u32,
}

// SAFETY: Vulkan's objects and its mappings belong to no thread, and `&mut self` keeps uses apart.
unsafe impl Send for Vulkan {}

impl Vulkan {
    /// The best device that can run workgroups of `threads` threads.
    pub(super) fn open(threads: u32) -> Result<Self> {
        let adapter = Adapter::choose(threads)?;
        let mut vulkan = Self {
            device: adapter.open()?,
            adapter,
            command_pool: vk::CommandPool::null(),
            commands: vk::CommandBuffer::null(),
            descriptor_pool: vk::DescriptorPool::null(),
            staging: Buffer::default(),
            mapped: ptr::null_mut(),
            taken: None,
            kernels: Vec::new(),
            buffers: FxHashMap::default(),
        };
        let shared = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let wishes = [shared | vk::MemoryPropertyFlags::HOST_CACHED, shared];
        vulkan.staging = vulkan.create_buffer(STAGING_BYTES, &wishes)?;
        vulkan.create_pools().map_err(failed("set up the device"))?;
        Ok(vulkan)
    }

    fn create_pools(&mut self) -> Result<(), vk::Result> {
        let commands =
            vk::CommandPoolCreateInfo::default().queue_family_index(self.adapter.queue_family);
        let sizes = [vk::DescriptorPoolSize {
            ty: vk::DescriptorType::STORAGE_BUFFER,
            descriptor_count: MAX_BINDINGS,
        }];
        let descriptors =
            (vk::DescriptorPoolCreateInfo::default().max_sets(MAX_LAUNCHES)).pool_sizes(&sizes);
        let (device, flags) = (&self.device, vk::MemoryMapFlags::empty());
        // SAFETY: the descriptions are valid, and the staging memory is host-visible and unmapped.
        unsafe {
            self.descriptor_pool = device.create_descriptor_pool(&descriptors, None)?;
            self.command_pool = device.create_command_pool(&commands, None)?;
            let one = (vk::CommandBufferAllocateInfo::default().command_pool(self.command_pool))
                .command_buffer_count(1);
            self.commands = device.allocate_command_buffers(&one)?[0];
            self.mapped =
                (device.map_memory(self.staging.memory, 0, vk::WHOLE_SIZE, flags)?).cast();
        }
        Ok(())
    }

    /// Adds the next kernel, from a SPIR-V module whose entry point `kernel_N` has that number.
    ///
    /// # Safety
    /// The module must be valid, with bindings of set 0 below `bindings` and no others.
    pub(super) unsafe fn load(&mut self, module: &[u32], bindings: usize) -> Result<()> {
        self.adapter.check(module, bindings as u32)?;
        let name = CString::new(format!("kernel_{}", self.kernels.len())).unwrap_or_default();
        let binding = |number| {
            (vk::DescriptorSetLayoutBinding::default().binding(number))
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        };
        let bindings: Vec<_> = (0..bindings as u32).map(binding).collect();
        let (device, mut kernel) = (&self.device, Kernel::default());
        // SAFETY: by the caller's promise, and the device has what the module asks for.
        let mut create = || unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            kernel.bindings = device.create_descriptor_set_layout(&info, None)?;
            let sets = [kernel.bindings];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
            kernel.layout = device.create_pipeline_layout(&info, None)?;
            let info = vk::ShaderModuleCreateInfo::default().code(module);
            let shader = device.create_shader_module(&info, None)?;
            let stage = (vk::PipelineShaderStageCreateInfo::default().module(shader))
                .stage(vk::ShaderStageFlags::COMPUTE)
                .name(&name);
            let info =
                (vk::ComputePipelineCreateInfo::default().stage(stage)).layout(kernel.layout);
            let pipelines =
                device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(shader, None);
            kernel.pipeline = pipelines.map_err(|(_, cause)| cause)?[0];
            Ok(())
        };
        let outcome = create();
        self.kernels.push(kernel);
        outcome.map_err(failed("compile a kernel"))
    }

    fn create_buffer(&self, bytes: usize, wishes: &[vk::MemoryPropertyFlags]) -> Result<Buffer> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default()
            .size(bytes as u64)
            .usage(usage);
        let refused = |cause| error!("Vulkan cannot allocate {bytes} bytes: {cause:?}");
        let (device, mut buffer) = (&self.device, Buffer::default());
        // SAFETY: the size is not zero, and the memory is what the buffer asks for.
        let mut create = || unsafe {
            buffer.handle = device.create_buffer(&info, None).map_err(refused)?;
            let needs = device.get_buffer_memory_requirements(buffer.handle);
            let info = (vk::MemoryAllocateInfo::default().allocation_size(needs.size))
                .memory_type_index(self.adapter.memory_type(needs.memory_type_bits, wishes)?);
            buffer.memory = device.allocate_memory(&info, None).map_err(refused)?;
            device
                .bind_buffer_memory(buffer.handle, buffer.memory, 0)
                .map_err(refused)
        };
        let outcome = create();
        // SAFETY: no command has seen the buffer.
        (outcome.map(|()| buffer)).inspect_err(|_| unsafe { self.destroy(buffer) })
    }

    /// # Safety
    /// No command that is recorded or running may use `buffer`.
    unsafe fn destroy(&self, buffer: Buffer) {
        // SAFETY: by the caller's promise.
        unsafe {
            self.device.destroy_buffer(buffer.handle, None);
            self.device.free_memory(buffer.memory, None);
        }
    }

    fn alignment(&self) -> usize {
        (self.adapter.limits.min_storage_buffer_offset_alignment as usize).max(8)
    }

    /// Makes room for one more command, and gives the offset of its `bytes` of staging memory.
    fn record(&mut self, bytes: usize, bindings: u32) -> Result<usize> {
        let after = |room: Room, alignment| Room {
            bytes: room.bytes + bytes.next_multiple_of(alignment),
            launches: room.launches + 1,
            bindings: room.bindings + bindings,
        };
        let room = after(self.taken.unwrap_or_default(), self.alignment());
        if room.bytes > STAGING_BYTES
            || room.launches > MAX_LAUNCHES
            || room.bindings > MAX_BINDINGS
        {
            self.finish()?;
        }
        if self.taken.is_none() {
            let info = vk::CommandBufferBeginInfo::default()
                .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
            let device = &self.device;
            // SAFETY: nothing is recorded or running, so both pools are free.
            let begin = || unsafe {
                device.reset_descriptor_pool(self.descriptor_pool, Default::default())?;
                device.reset_command_pool(self.command_pool, Default::default())?;
                device.begin_command_buffer(self.commands, &info)
            };
            begin().map_err(failed("record commands"))?;
        }
        let before = self.taken.unwrap_or_default();
        self.taken = Some(after(before, self.alignment()));
        Ok(before.bytes)
    }

    /// Makes what the last command wrote visible to later ones, and to the host.
    ///
    /// # Safety
    /// Commands must be being recorded.
    unsafe fn barrier(&self) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
        let reads = Access::SHADER_READ | Access::TRANSFER_READ | Access::HOST_READ;
        let barrier =
            (vk::MemoryBarrier::default().src_access_mask(writes)).dst_access_mask(writes | reads);
        let (stages, flags) = (Stage::COMPUTE_SHADER | Stage::TRANSFER, Default::default());
        // SAFETY: by the caller's promise.
        unsafe {
            (self.device).cmd_pipeline_barrier(
                self.commands,
                stages,
                stages | Stage::HOST,
                flags,
                &[barrier],
                &[],
                &[],
            );
        }
    }

    /// # Safety
    /// Commands must be being recorded, and both buffers must have `bytes` from their offsets on.
    unsafe fn copy(&self, from: (Buffer, usize), to: (Buffer, usize), bytes: usize) {
        let region = vk::BufferCopy {
            src_offset: from.1 as u64,
            dst_offset: to.1 as u64,
            size: bytes as u64,
        };
        // SAFETY: by the caller's promise.
        unsafe {
            (self.device).cmd_copy_buffer(self.commands, from.0.handle, to.0.handle, &[region]);
            self.barrier();
        }
    }

    /// Makes the buffer `slot`. `bytes` is not zero.
    pub(super) fn allocate(&mut self, slot: usize, bytes: usize) -> Result<()> {
        let (name, limits) = (&self.adapter.name, &self.adapter.limits);
        // Kernels index with signed 32-bit integers.
        let most = limits.max_storage_buffer_range.min(i32::MAX as u32);
        if bytes > most as usize {
            bail!("a tensor takes {bytes} bytes, but the device ({name}) allows {most}");
        }
        let most = limits.max_memory_allocation_count;
        if self.buffers.len() + 1 >= most as usize {
            bail!("the model needs more than the {most} buffers that the device ({name}) allows");
        }
        let wishes = [vk::MemoryPropertyFlags::DEVICE_LOCAL, Default::default()];
        let new = self.create_buffer(bytes, &wishes)?;
        self.buffers.insert(slot, new);
        Ok(())
    }

    pub(super) fn free(&mut self, slot: usize) -> Result<()> {
        self.finish()?;
        if let Some(old) = self.buffers.remove(&slot) {
            // SAFETY: every command has finished.
            unsafe { self.destroy(old) };
        }
        Ok(())
    }

    /// Fills the start of a buffer.
    ///
    /// # Safety
    /// The buffer must have that many bytes.
    pub(super) unsafe fn write(&mut self, slot: usize, bytes: &[u8]) -> Result<()> {
        for (start, part) in (0..)
            .step_by(STAGING_BYTES)
            .zip(bytes.chunks(STAGING_BYTES))
        {
            let offset = self.record(part.len(), 0)?;
            // SAFETY: that part of the staging memory is this command's; the caller vouches for the slot.
            unsafe {
                ptr::copy_nonoverlapping(part.as_ptr(), self.mapped.add(offset), part.len());
                self.copy(
                    (self.staging, offset),
                    (self.buffers[&slot], start),
                    part.len(),
                );
            }
        }
        Ok(())
    }

    /// Copies the start of a buffer, once all commands so far are done.
    ///
    /// # Safety
    /// The buffer must have that many bytes.
    pub(super) unsafe fn read(&mut self, slot: usize, bytes: &mut [u8]) -> Result<()> {
        for (start, part) in (0..)
            .step_by(STAGING_BYTES)
            .zip(bytes.chunks_mut(STAGING_BYTES))
        {
            let offset = self.record(part.len(), 0)?;
            // SAFETY: as in `write`, and the copy has finished before the host reads.
            unsafe {
                self.copy(
                    (self.buffers[&slot], start),
                    (self.staging, offset),
                    part.len(),
                );
                self.finish()?;
                ptr::copy_nonoverlapping(self.mapped.add(offset), part.as_mut_ptr(), part.len());
            }
        }
        Ok(())
    }

    /// # Safety
    /// These must be the arguments that the kernel takes, and the buffers as large as it expects.
    pub(super) unsafe fn launch(
        &mut self,
        kernel: usize,
        [width, height]: [u32; 2],
        slots: &[usize],
        sizes: &[i64],
    ) -> Result<()> {
        let (kernel, pitch) = (self.kernels[kernel], self.alignment());
        let start = self.record(sizes.len() * pitch, (slots.len() + sizes.len()) as u32)?;
        let range = |buffer: Buffer, offset: usize, range| vk::DescriptorBufferInfo {
            buffer: buffer.handle,
            offset: offset as u64,
            range,
        };
        let mut ranges: Vec<_> = slots
            .iter()
            .map(|slot| range(self.buffers[slot], 0, vk::WHOLE_SIZE))
            .collect();
        // MLIR passes each scalar in a buffer of its own.
        for (offset, &size) in (start..).step_by(pitch).zip(sizes) {
            // SAFETY: that part of the staging memory is this command's.
            unsafe { self.mapped.add(offset).cast::<i64>().write_unaligned(size) };
            ranges.push(range(self.staging, offset, 8));
        }
        let (device, layouts) = (&self.device, [kernel.bindings]);
        let info = (vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.descriptor_pool))
            .set_layouts(&layouts);
        // SAFETY: commands are being recorded, the pool has room, and the caller vouches for the rest.
        unsafe {
            let sets = device
                .allocate_descriptor_sets(&info)
                .map_err(failed("bind buffers"))?;
            let bind = |(number, range)| {
                (vk::WriteDescriptorSet::default()
                    .dst_set(sets[0])
                    .dst_binding(number))
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .buffer_info(range)
            };
            let writes: Vec<_> = (0..).zip(ranges.chunks(1)).map(bind).collect();
            device.update_descriptor_sets(&writes, &[]);
            let point = vk::PipelineBindPoint::COMPUTE;
            device.cmd_bind_pipeline(self.commands, point, kernel.pipeline);
            device.cmd_bind_descriptor_sets(self.commands, point, kernel.layout, 0, &sets, &[]);
            device.cmd_dispatch(self.commands, width, height, 1);
            self.barrier();
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        if self.taken.take().is_none() {
            return Ok(());
        }
        let (device, commands) = (&self.device, [self.commands]);
        let submission = vk::SubmitInfo::default().command_buffers(&commands);
        // SAFETY: commands were being recorded, and the device was opened with this queue.
        let run = || unsafe {
            let queue = device.get_device_queue(self.adapter.queue_family, 0);
            device.end_command_buffer(self.commands)?;
            device.queue_submit(queue, &[submission], vk::Fence::null())?;
            device.queue_wait_idle(queue)
        };
        run().map_err(failed("run the kernels"))
    }
}

impl Drop for Vulkan {
    fn drop(&mut self) {
        let device = &self.device;
        // SAFETY: every submission was waited for, the recorded commands go first, and the device last.
        unsafe {
            device.destroy_command_pool(self.command_pool, None);
            device.destroy_descriptor_pool(self.descriptor_pool, None);
            for kernel in &self.kernels {
                device.destroy_pipeline(kernel.pipeline, None);
                device.destroy_pipeline_layout(kernel.layout, None);
                device.destroy_descriptor_set_layout(kernel.bindings, None);
            }
            for &buffer in self.buffers.values().chain([&self.staging]) {
                self.destroy(buffer);
            }
            device.destroy_device(None);
        }
    }
}
