//! Finds a Vulkan device, and knows what it can do.

use std::sync::OnceLock;

use ash::vk;
use opsmith_runtime::{Error, Result, bail, error};

use crate::back::mlir::gpu::instructions;
use crate::back::schedule::gpu::{Arithmetic, Settings};

/// The numbers of SPIR-V's `OpCapability`, and of its capability `Float64`.
const CAPABILITY: u32 = 17;
const FLOAT_64: u32 = 10;

pub(super) fn failed(action: &str) -> impl Fn(vk::Result) -> Error {
    move |cause| error!("Vulkan cannot {action}: {cause:?}")
}

/// It lives as long as the process, since drivers do not all survive being unloaded.
fn instance() -> Result<&'static ash::Instance> {
    static INSTANCE: OnceLock<Result<(ash::Entry, ash::Instance)>> = OnceLock::new();
    let create = || {
        // SAFETY: this loads the system's Vulkan loader, as any Vulkan program does.
        let entry = unsafe { ash::Entry::load() };
        let entry = entry.map_err(|cause| error!("no Vulkan device: {cause}"))?;
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: the description is valid, and the entry is kept beside the instance.
        match unsafe { entry.create_instance(&info, None) } {
            Ok(instance) => Ok((entry, instance)),
            Err(cause) => Err(error!(
                "no Vulkan device: no driver could be started ({cause:?})"
            )),
        }
    };
    (INSTANCE.get_or_init(create).as_ref())
        .map(|both| &both.1)
        .map_err(Error::clone)
}

pub(super) struct Adapter {
    instance: &'static ash::Instance,
    physical: vk::PhysicalDevice,
    pub queue_family: u32,
    pub name: String,
    pub limits: vk::PhysicalDeviceLimits,
    is_lavapipe: bool,
    /// SPIR-V's number for each optional capability, Vulkan's name, and whether the device has it.
    capabilities: [(u32, &'static str, bool); 7],
}

impl Adapter {
    /// The first device of the best kind that has Vulkan 1.2 and workgroups of `threads` threads.
    pub(super) fn choose(threads: u32) -> Result<Self> {
        use vk::PhysicalDeviceType as Type;
        let instance = instance()?;
        // SAFETY: the instance is live.
        let devices = unsafe { instance.enumerate_physical_devices() };
        let devices = devices.map_err(|cause| error!("no Vulkan device: {cause:?}"))?;
        let candidate = |physical| {
            // SAFETY: the instance listed this device.
            let (properties, families) = unsafe {
                (
                    instance.get_physical_device_properties(physical),
                    instance.get_physical_device_queue_family_properties(physical),
                )
            };
            let computes = |family: &vk::QueueFamilyProperties| {
                family.queue_flags.contains(vk::QueueFlags::COMPUTE)
            };
            let kinds = [Type::DISCRETE_GPU, Type::INTEGRATED_GPU, Type::VIRTUAL_GPU];
            let rank = kinds
                .iter()
                .position(|&kind| kind == properties.device_type);
            let limits = properties.limits;
            let most = (limits.max_compute_work_group_invocations)
                .min(limits.max_compute_work_group_size[0]);
            (properties.api_version >= vk::API_VERSION_1_2 && most >= threads).then_some(())?;
            Some((
                rank.unwrap_or(kinds.len()),
                physical,
                families.iter().position(computes)?,
            ))
        };
        match devices
            .into_iter()
            .filter_map(candidate)
            .min_by_key(|found| found.0)
        {
            Some((_, physical, family)) => Ok(Self::describe(instance, physical, family as u32)),
            None => bail!("no Vulkan device has Vulkan 1.2 and workgroups of {threads} threads"),
        }
    }

    fn describe(
        instance: &'static ash::Instance,
        physical: vk::PhysicalDevice,
        queue_family: u32,
    ) -> Self {
        let mut driver = vk::PhysicalDeviceVulkan12Properties::default();
        let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
        let mut first = vk::PhysicalDeviceVulkan11Features::default();
        let mut second = vk::PhysicalDeviceVulkan12Features::default();
        let mut features =
            (vk::PhysicalDeviceFeatures2::default().push_next(&mut first)).push_next(&mut second);
        // SAFETY: the device has Vulkan 1.2, which defines these structures.
        unsafe {
            instance.get_physical_device_properties2(physical, &mut properties);
            instance.get_physical_device_features2(physical, &mut features);
        }
        let (properties, features) = (properties.properties, features.features);
        let name = properties
            .device_name_as_c_str()
            .unwrap_or_default()
            .to_string_lossy();
        let capabilities = [
            (
                FLOAT_64,
                "shaderFloat64",
                features.shader_float64 & driver.shader_signed_zero_inf_nan_preserve_float64,
            ),
            (11, "shaderInt64", features.shader_int64),
            (22, "shaderInt16", features.shader_int16),
            (39, "shaderInt8", second.shader_int8),
            (
                4433,
                "storageBuffer16BitAccess",
                first.storage_buffer16_bit_access,
            ),
            (
                4448,
                "storageBuffer8BitAccess",
                second.storage_buffer8_bit_access,
            ),
            (
                4466,
                "shaderSignedZeroInfNanPreserveFloat32",
                driver.shader_signed_zero_inf_nan_preserve_float32,
            ),
        ];
        Self {
            instance,
            physical,
            queue_family,
            name: match properties.device_type {
                vk::PhysicalDeviceType::CPU => format!("{name}, a software driver on the CPU"),
                _ => name.into_owned(),
            },
            limits: properties.limits,
            is_lavapipe: driver.driver_id == vk::DriverId::MESA_LLVMPIPE,
            capabilities: capabilities.map(|(number, name, has)| (number, name, has != 0)),
        }
    }

    /// What kernels may ask of the device.
    pub(super) fn settings(&self) -> Settings {
        let portable = Settings::portable(self.limits.max_compute_shared_memory_size.into());
        let bindings = self.limits.max_per_stage_descriptor_storage_buffers as usize;
        Settings {
            arithmetic: match self.has_doubles() {
                true => Arithmetic::Widened,
                false => Arithmetic::Native,
            },
            max_arguments: bindings.min(portable.max_arguments),
            // Past this, lavapipe leaves every loop early, and reports nothing.
            max_trips: self.is_lavapipe.then_some(65_535),
            ..portable
        }
    }

    fn has_doubles(&self) -> bool {
        (self.capabilities.iter()).any(|&(number, _, has)| number == FLOAT_64 && has)
    }

    /// A logical device with one queue and every capability that kernels may ask for.
    pub(super) fn open(&self) -> Result<ash::Device> {
        let [float64, int64, int16, int8, storage16, storage8, _] =
            self.capabilities.map(|row| row.2);
        let features = (vk::PhysicalDeviceFeatures::default().shader_float64(float64))
            .shader_int64(int64)
            .shader_int16(int16);
        let mut first =
            vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(storage16);
        let mut second = (vk::PhysicalDeviceVulkan12Features::default().shader_int8(int8))
            .storage_buffer8_bit_access(storage8);
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(self.queue_family)
            .queue_priorities(&[1.0])];
        let info = (vk::DeviceCreateInfo::default().queue_create_infos(&queues))
            .enabled_features(&features)
            .push_next(&mut first)
            .push_next(&mut second);
        // SAFETY: the device has this queue family and these features.
        unsafe { self.instance.create_device(self.physical, &info, None) }
            .map_err(failed("open the device"))
    }

    /// Refuses a SPIR-V module with `bindings` buffers that asks for more than the device has.
    pub(super) fn check(&self, module: &[u32], bindings: u32) -> Result<()> {
        for (_, operands) in instructions(&module[5..]).take_while(|&(op, _)| op == CAPABILITY) {
            let lacks = |row: &&(u32, &str, bool)| row.0 == operands[0] && !row.2;
            if let Some((_, feature, _)) = self.capabilities.iter().find(lacks) {
                bail!(
                    "this needs the Vulkan feature {feature}, which the device ({}) lacks",
                    self.name
                );
            }
        }
        let most = self.limits.max_per_stage_descriptor_storage_buffers;
        if bindings > most {
            bail!(
                "a kernel takes {bindings} buffers and sizes, but the device ({}) allows {most}",
                self.name
            );
        }
        Ok(())
    }

    /// The first of the `allowed` memory types that has the best of the `wishes` that any has.
    pub(super) fn memory_type(
        &self,
        allowed: u32,
        wishes: &[vk::MemoryPropertyFlags],
    ) -> Result<u32> {
        // SAFETY: the instance listed this device.
        let memory = unsafe {
            self.instance
                .get_physical_device_memory_properties(self.physical)
        };
        let find = |&wish| {
            (0..memory.memory_type_count).find(|&index| {
                allowed >> index & 1 == 1
                    && memory.memory_types[index as usize]
                        .property_flags
                        .contains(wish)
            })
        };
        (wishes.iter().find_map(find)).ok_or_else(|| error!("{} has no suitable memory", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_asks_too_much_is_refused() {
        let mut adapter = Adapter::choose(256).unwrap();
        let module = [
            0x0723_0203,
            0x1_0000,
            0,
            1,
            0,
            2 << 16 | CAPABILITY,
            FLOAT_64,
        ];
        adapter.capabilities[0].2 = false;
        adapter.limits.max_per_stage_descriptor_storage_buffers = 4;
        let cause = |words, bindings| {
            adapter
                .check(&module[..words], bindings)
                .unwrap_err()
                .to_string()
        };
        assert!(cause(7, 1).contains("needs the Vulkan feature shaderFloat64"));
        assert!(cause(5, 5).contains("takes 5 buffers"));
        assert_eq!(adapter.check(&module[..5], 4), Ok(()));
    }
}
